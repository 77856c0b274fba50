#include "journal/settings.h"

#include <sys/personality.h>

#include "base/text.h"

namespace mpirr::journal {
namespace {

// Each setting that is not at its default is one variable. Recordings hold them, and a replay reads some there.
const char* const kVariablePrefix = "MPIRR_JOURNAL_";

void for_each_setting(auto visit) {
  visit("DIR", &Settings::rank_directory);
  visit("MAX_BYTES", &Settings::size_limit);
  visit("ISOLATED", &Settings::isolated);
  visit("CYCLES", &Settings::records_cycles);
  visit("KEEPS_ADDRESSES", &Settings::keeps_addresses);
  visit("PASSIVE", &Settings::passive);
  visit("KEEPS_DATA", &Settings::keeps_data);
  visit("HAS_CHAOS", &Settings::has_chaos);
  visit("PLAN", &Settings::plan);
  visit("JOB_SCRATCH", &Settings::job_scratch);
  visit("HOST", &Settings::host);
  visit("NEW_DIRECTORY", &Settings::new_directory);
  visit("IS_REBUILT", &Settings::is_rebuilt);
  visit("AWAITS_GATE", &Settings::awaits_gate);
  visit("SCRATCH", &Settings::scratch);
  visit("IS_CHILD", &Settings::is_child);
  visit("EXECUTABLE", &Settings::executable);
  visit("PRELOAD", &Settings::preload);
  visit("HAS_JOURNAL", &Settings::has_journal);
  visit("EXACT", &Settings::exact);
  visit("STARTUP", &Settings::startup);
  visit("SUPERVISED", &Settings::supervised);
  visit("COMPARES_FILES", &Settings::compares_files);
  visit("COMPARES_ERRORS", &Settings::compares_errors);
  visit("DEATH", &Settings::death);
  visit("STACK_GUARD", &Settings::stack_guard);
  visit("RECORDED_SIGNALS", &Settings::recorded_signals);
  visit("WITHHELD_SIGNALS", &Settings::withheld_signals);
  visit("LAST_OWN_CALL", &Settings::last_own_call);
  visit("STATUS", &Settings::status);
  visit("TAIL_LIMIT_MS", &Settings::tail_limit_ms);
  visit("PATIENCE_MS", &Settings::patience_ms);
  visit("WRITABLE", &Settings::writable);
  visit("SUBSTITUTES", &Settings::substitutes);
  visit("EDITS", &Settings::edits);
}

void put(Environment& to, const std::string& name, const std::string& text) { to.set(name, text); }
void get(const Environment& from, const std::string& name, std::string& text) { text = from.get(name).value_or(""); }

void put(Environment& to, const std::string& name, auto number) {
  to.set(name, std::to_string(static_cast<uint64_t>(number)));
}
template <typename Number>
void get(const Environment& from, const std::string& name, Number& number) {
  if (const auto value = parse_integer<uint64_t>(from.get(name).value_or(""))) number = static_cast<Number>(*value);
}

// A variable for each item, since Linux limits the length of one.
void put(Environment& to, const std::string& name, const std::vector<std::string>& list) {
  for (size_t i = 0; i < list.size(); ++i) to.set(name + std::to_string(i), list[i]);
}
void get(const Environment& from, const std::string& name, std::vector<std::string>& list) {
  while (const auto item = from.get(name + std::to_string(list.size()))) list.push_back(*item);
}

}  // namespace

void Settings::encode(Environment& environment) const {
  environment.unset_if([](std::string_view entry) { return entry.starts_with(kVariablePrefix); });
  for_each_setting([&](const std::string& name, auto member) {
    if (this->*member != Settings().*member) put(environment, kVariablePrefix + name, this->*member);
  });
}

Settings Settings::decode(const Environment& environment) {
  Settings settings;
  for_each_setting(
      [&](const std::string& name, auto member) { get(environment, kVariablePrefix + name, settings.*member); });
  return settings;
}

void turn_off_address_randomisation() { personality(personality(UINT32_MAX) | ADDR_NO_RANDOMIZE); }

void allow_preload_before_sanitizer(Environment& environment) {
  environment.prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

}  // namespace mpirr::journal
