#include "journal/core/recorder.h"

#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/interpose.h"
#include "format/layout.h"
#include "format/once.h"
#include "journal/core/rr_footholds.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal {
namespace {

using format::JournalWriter;

void stop_writing() {
  runtime.copies = false;
  if (runtime.replay == nullptr) runtime.mode = Mode::kPassive;
}

}  // namespace

Recorder::Recorder(std::string rank_directory, const Settings& settings, const format::ProcessImage& process)
    : rank_directory_(std::move(rank_directory)),
      size_limit_(settings.size_limit),
      writer_(start_journal_clock()),
      files_(*this, rank_directory_) {
  if (!settings.keeps_data) writer_.keep_no_data();
  writer_.append(process);
}

void Recorder::claim() {
  try {
    const std::lock_guard lock(mutex_);
    writer_.create_file(rank_directory_ + '/' + std::string(format::kJournalName), size_limit_, runs_under_rr());
    has_file_ = true;
    if (writer_.has_given_up()) follow_stage();
  } catch (const Error& error) {
    stop_writing();
    say("the MPI calls of {} are not journalled: {}", executable_path(), error.what());
    stacks::append_to_file((rank_directory_ + '/' + std::string(format::kNoJournalName)).c_str(), error.what());
  }
  note_modules();
  if (writes_journal()) files_.start_storing();
}

void Recorder::leave_to_parent() {
  if (runtime.claimed) {
    runtime.mode = Mode::kInert;
    return;
  }
  runtime.mode = Mode::kPassive;
  new (&mutex_) decltype(mutex_);  // A thread that the child lacks may have held it.
  writer_.mark_incomplete("MPI was initialised in a process that was forked and ran no exec");
}

[[gnu::noinline]] void Recorder::follow_stage() {
  using enum JournalWriter::Stage;
  const JournalWriter::Stage stage = writer_.stage();
  if (stage == kNothing) stop_writing();
  if (!has_file_ || std::exchange(told_stage_, stage) == stage) return;
  const ErrnoKeeper keeper;
  if (stage == kOrder) {
    if (!is_first_to_say("journal without data")) return;
    say("the journal in {} keeps no more data because {}; the job goes on, recorded as by --engine order",
        rank_directory_, writer_.dataless_reason());
  } else if (is_first_to_say("incomplete journal")) {
    say("the journal in {} is incomplete because {}; the job goes on{}", rank_directory_, writer_.incomplete_reason(),
        stage == kLastCalls ? ", and its last calls are kept for mpirr why" : "");
  }
}

bool Recorder::is_first_to_say(std::string_view topic) const {
  return format::is_first_to_say(rank_directory_ + "/..", topic);
}

void Recorder::note_unfinished(ThreadState& thread, const format::CallStamp& stamp, format::Bytes head) {
  if (!writes_journal()) return;
  if (!JournalWriter::try_note_unfinished(thread.journal, stamp, head)) note_under_lock(thread, stamp, head);
}

void Recorder::note_briefly(ThreadState& thread, const format::CallStamp& stamp, format::Bytes head) {
  if (!writes_journal()) return;
  if (JournalWriter::try_note_unfinished(thread.journal, stamp, head)) return;
  // Threads that only read MPI_Wtime must leave slots for those that wait.
  if (thread.journal.ordinal() < format::kSlotCount / 2) note_under_lock(thread, stamp, head);
}

[[gnu::noinline]] void Recorder::note_under_lock(ThreadState& thread, const format::CallStamp& stamp,
                                                 format::Bytes head) {
  const ErrnoKeeper keeper;
  write([&](JournalWriter& writer) { writer.note_unfinished(thread.journal, stamp, head); });
}

format::CallSite Recorder::site_of(ThreadState& thread, const void* address) {
  const auto site = reinterpret_cast<uintptr_t>(address);
  const uint32_t generation = module_generation();
  if (!thread.last_module.holds(site) || thread.last_module_generation != generation) {
    look_up_site(thread, site);
    thread.last_module_generation = generation;
  }
  return {thread.last_module.number, site - thread.last_module.load_address};
}

[[gnu::noinline]] void Recorder::look_up_site(ThreadState& thread, uintptr_t site) {
  thread.last_module = find_module(site);
  if (thread.last_module.number != 0) return;
  note_modules();
  thread.last_module = find_module(site);
}

ModuleRange Recorder::find_module(uintptr_t address) {
  const std::lock_guard lock(mutex_);
  for (const LoadedModule& loaded : modules_) {
    if (loaded.range.holds(address)) return loaded.range;
  }
  // Generated code, such as a closure of libffi. Its neighbours in the page need no new search.
  constexpr uintptr_t kPageMask = 4095;
  return {.begin = address & ~kPageMask, .end = (address | kPageMask) + 1};
}

bool Recorder::remark(const format::Remark& remark) {
  constexpr uint32_t kMostOfOneKind = 4096;  // Every reader goes through all of them.
  bool is_recorded = false;
  write([&](JournalWriter& writer) {
    uint32_t& count = remark_counts_[static_cast<size_t>(remark.kind)];
    const bool is_once =
        remark.kind >= format::Remark::Kind::kChangedBuffer && remark.kind <= format::Remark::Kind::kBeyondFrame;
    if (count == kMostOfOneKind) return;
    if (is_once && !remarked_.insert({remark.kind, remark.site.module, remark.site.offset}).second) return;
    ++count;
    is_recorded = writer.append(remark);
  });
  return is_recorded;
}

void Recorder::note_modules() {
  const ErrnoKeeper keeper;
  const OutsideProgram outside;
  std::vector<LoadedModule> present = loaded_modules();
  write([&](format::JournalWriter& writer) {
    size_t kept = 0;
    for (LoadedModule& loaded : present) {
      const auto known = std::ranges::find_if(modules_, [&](const LoadedModule& old) {
        return old.range.begin == loaded.range.begin && old.module.build_id == loaded.module.build_id;
      });
      kept += known != modules_.end() ? 1 : 0;
      loaded.range.number = known != modules_.end() ? known->range.number : writer.append(loaded.module);
    }
    if (kept != modules_.size()) ++module_generation_;
    modules_ = std::move(present);
  });
}

}  // namespace mpirr::journal
