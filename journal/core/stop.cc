#include "journal/core/stop.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <set>

#include "base/error.h"
#include "base/fd.h"
#include "journal/core/interpose.h"
#include "journal/core/modules.h"
#include "journal/core/position.h"
#include "journal/core/replayer.h"

// The empty statement keeps the call, and both arguments, for a debugger to see.
[[gnu::noinline]] void mpirr_replay_stops(int reason, const char* message) {
  __asm__ volatile("" : : "r"(reason), "r"(message) : "memory");
}

namespace mpirr::journal {
namespace {

constexpr unsigned kSecondsToFlush = 5;

constinit std::mutex topics_mutex;

std::set<std::string, std::less<>>& topics() {
  static auto* const told = new std::set<std::string, std::less<>>;
  return *told;
}

// Returns the report in words.
std::string send_report(StopReason reason, std::string_view text, const Place& place) {
  Report report{.reason = reason, .text = std::string(text), .call = mpirr_position.call};
  if (place.function != nullptr) {
    report.call = place.call;
    report.function = place.function;
    const auto site = reinterpret_cast<uintptr_t>(place.site);
    for (const LoadedModule& loaded : loaded_modules()) {
      if (!loaded.range.holds(site)) continue;
      report.module = loaded.module.path;
      report.build_id = loaded.module.build_id;
      report.offset = site - loaded.range.load_address;
    }
  }
  std::string message = describe(report, "");
  const Fd reports(open(runtime.replay->path(kReportsName).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!write_all(reports.get(), encode(report)) || !runtime.replay->settings.supervised) say_line(message);
  return message;
}

// Does what exit() would for output and for tools, without running the program's own exit handlers.
void flush_before_exit() {
  // The thread that holds a stream's lock may never let go of it.
  std::signal(SIGALRM, SIG_DFL);
  alarm(kSecondsToFlush);
  std::fflush(nullptr);
  call_if_loaded("_gfortran_flush_i4", static_cast<int*>(nullptr));
  alarm(0);
  call_if_loaded("__lsan_do_recoverable_leak_check");
  call_if_loaded("heaptrack_stop");
}

}  // namespace

void stop_replay(StopReason reason, std::string_view text, const Place& place) {
  const OutsideProgram outside;
  static constinit std::atomic<bool> stopping;
  if (stopping.exchange(true)) {
    for (;;) pause();
  }
  mpirr_replay_stops(static_cast<int>(reason), send_report(reason, text, place).c_str());
  flush_before_exit();
  if (reason == StopReason::kNeedsPeer) _exit(0);
  _exit(is_recorded_end(reason) ? static_cast<int>(runtime.replay->settings.status) : kFailureStatus);
}

void warn_replay(std::string_view text, const Place& place) {
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  send_report(StopReason::kWarning, text, place);
}

void note_difference(std::string_view text, const Place& place) {
  if (runtime.replayer->count_difference() > 1) return;
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  mpirr_position.first_difference = std::max<uint64_t>(place.function != nullptr ? place.call : mpirr_position.call, 1);
  send_report(StopReason::kDifference, text, place);
}

bool is_known(std::string_view topic) {
  const std::lock_guard lock(topics_mutex);
  return topics().contains(topic);
}

bool is_news(std::string_view topic) {
  const std::lock_guard lock(topics_mutex);
  return !topics().contains(topic) && topics().emplace(topic).second;
}

}  // namespace mpirr::journal
