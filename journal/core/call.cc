#include "journal/core/call.h"

#include "base/error.h"
#include "format/journal_encoding.h"
#include "journal/core/input.h"
#include "journal/core/position.h"
#include "journal/core/python.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/core/rr_footholds.h"
#include "journal/memory/layout.h"
#include "journal/signals/safe_point.h"

MpirrPosition mpirr_position;
volatile uint64_t mpirr_first_nan;
volatile uint64_t mpirr_odometer[kMpirrOdometerLevels][256];

namespace mpirr::journal {
namespace {

using format::JournalRecord;
using format::JournalWriter;
using format::RecordKind;

void publish_position(uint64_t number) {
  mpirr_position.inside = number;
  mpirr_position.call = number;
  uint64_t digits = number;
  for (auto& level : mpirr_odometer) {
    level[digits % 256] = number;
    if (digits % 256 != 0) break;
    digits /= 256;
  }
}

void warn_of_skipped_input(std::string_view skipped) {
  const std::string input = describe_input(skipped);
  // rr makes std::random_device open the first. The others matter only where addresses are kept.
  if (input == "open of /dev/urandom" || input == "heap" || input == "block size" || !is_news("skipped input")) return;
  warn_replay(fmt::format("the program did not ask for the recorded {}", input));
}

}  // namespace

[[gnu::flatten]] Call::Call(const char* name, const void* site, const uintptr_t* stack, bool wants_callers)
    : name_(name), site_(site), stack_(wants_callers || has_python ? stack : nullptr) {
  ThreadState& thread = current_thread;
  if (thread.signals.place.calls >= thread.next_heap_check && thread.runs_program()) check_heap();
  if (thread.outside++ > 0) return;
  mode_ = runtime.mode.load(std::memory_order_relaxed);
  if (mode_ < Mode::kRecord) return;
  if (!thread.adopted) adopt_stray_thread();
  outer_ = std::exchange(thread.call, this);
  thread.unrecorded_calls = 0;
  thread.signals.place = {.calls = thread.signals.place.calls + 1};
  mode_ == Mode::kRecord ? begin_recorded() : begin_replayed();
}

void Call::begin_recorded() {
  ThreadState& thread = current_thread;
  thread.watch.leave_program();
  is_to_be_stored_ = true;
  keeps_data_ = runtime.recorder->keeps_data();
  stamp_.number = runtime.recorder->next_call_number();
  const CallPaths::Found path = stack_ != nullptr ? runtime.recorder->path_of(thread, site_, stack_)
                                                  : CallPaths::Found{runtime.recorder->site_of(thread, site_)};
  stamp_.site = path.site;
  return_slots_ = path.slots;
  publish_position(stamp_.number);
  leave_foothold_for_rr();
}

// For want of a record, the call's number is the next one.
[[gnu::noinline]] void Call::begin_replayed() {
  ThreadState& thread = current_thread;
  const auto skipped = thread.replay->skip_inputs();
  if (skipped && runtime.replay->settings.exact) warn_of_skipped_input(*skipped);
  served_number_ = thread.replay->next_number();
  served_end_ns_ = 0;
  was_entered_ = was_finished_ = false;
  if (served_number_ == 0) {
    const format::UnfinishedCall* unfinished = runtime.replayer->unfinished_call(thread.journal.ordinal());
    served_number_ = unfinished != nullptr ? unfinished->stamp.number : mpirr_position.call + 1;
  }
  runtime.copies ? begin_recorded() : publish_position(served_number_);
}

Call::~Call() {
  ThreadState& thread = current_thread;
  if (mode_ >= Mode::kRecord) {
    if (is_to_be_stored_ || mode_ == Mode::kReplay) end_unusually();
    thread.call = outer_;
    mpirr_position.inside = 0;
    if (outer_ != nullptr) outer_->resume();
  }
  --thread.outside;
}

[[gnu::noinline]] void Call::resume() {
  note_reentered();  // The callback may never return.
  mpirr_position.inside = stamp_.number != 0 ? stamp_.number : served_number_;
  if (reruns()) runtime.replayer->note_open_call(served_number_);
}

[[gnu::noinline]] void Call::end_unusually() const {
  if (is_to_be_stored_) abandon_journal(fmt::format("an exception was thrown through {}", name_));
  if (mode_ != Mode::kReplay) return;
  // Passes the kCall record, which serve() has read ahead.
  for (ThreadReplay& replay = *current_thread.replay; was_entered_ && was_finished_;) {
    replay.skip_inputs();
    const JournalRecord* record = replay.take_call({});
    if (record == nullptr || record->stamp.number != served_number_)
      diverge("more calls from a callback", "its return");
    if (record->kind == RecordKind::kCall) break;
  }
  if (was_finished_ && reruns()) runtime.replayer->end_live_call(served_number_, served_end_ns_, outer_ != nullptr);
}

Place Call::place() const { return {served_number_, name_, site_}; }

[[gnu::flatten]] void Call::note_unfinished(Bytes head) {
  if (!is_to_be_stored_) return;
  stamp_.start_ns = now_ns();
  runtime.recorder->note_unfinished(current_thread, stamp_, head);
}

void Call::note_briefly(Bytes head) {
  if (is_to_be_stored_) runtime.recorder->note_briefly(current_thread, stamp_, head);
}

template <typename Payload>
void Call::append(Bytes head, Payload& payload) {
  if (!is_to_be_stored_) return;
  is_to_be_stored_ = false;
  stamp_.end_ns = now_ns();
  note_time_for_footholds(stamp_.end_ns);
  if (stamp_.start_ns == 0) stamp_.start_ns = stamp_.end_ns;
  runtime.recorder->write(
      [&](JournalWriter& writer) { writer.append_call(current_thread.journal, stamp_, head, payload); });
  current_thread.watch.return_with_progress();
}

[[gnu::flatten]] void Call::record(Bytes head, Bytes payload) { append(head, payload); }
void Call::record(Bytes head, PayloadSource& payload) { append(head, payload); }

void Call::record_poll(Bytes head, size_t request_size, bool found_nothing) {
  if (!is_to_be_stored_) return;
  if (entered_record_ != 0) return record(head, Bytes());  // Its end must be found by its number.
  is_to_be_stored_ = false;
  runtime.recorder->write(
      [&](JournalWriter& writer) { writer.append_poll(current_thread.journal, stamp_, head, request_size, now_ns); });
  if (!found_nothing) share_processor_under_rr();
  current_thread.watch.return_from_poll(found_nothing);
}

ServedCall Call::serve(Bytes request) {
  Replayer& replayer = *runtime.replayer;
  ThreadReplay& replay = *current_thread.replay;
  const uint32_t thread = current_thread.journal.ordinal();
  const JournalRecord* record = replay.take_call(request);
  if (record == nullptr) {
    const format::UnfinishedCall* unfinished = replayer.unfinished_call(thread);
    if (unfinished == nullptr || (outer_ != nullptr && unfinished->stamp.number == outer_->served_number_))
      replayer.end_before_call(place());
    return replayer.serve_unfinished(served_number_, unfinished->head);
  }
  if (outer_ != nullptr && outer_->served_number_ == served_number_) diverge("no more calls from this callback", name_);
  if (record->kind == RecordKind::kEntered) {
    was_entered_ = true;
    const JournalRecord* end = replay.end_of_call();
    if (end == nullptr && thread == 0) replayer.progress().is_in_last_call = 1;
    if (end == nullptr) return replayer.serve_unfinished(served_number_, record->head);
    record = end;
  }
  was_finished_ = true;
  served_end_ns_ = record->stamp.end_ns;
  return replayer.serve(place(), *record);
}

void Call::take_signals() {
  if (current_thread.signals.waiting == 0) return;
  if (was_entered_) note_entered();
  attend_to_signals();
  if (was_entered_) note_reentered();
}

std::chrono::milliseconds Call::patience() const { return runtime.replayer->patience_until(served_end_ns_); }

// A callback's calls are among the finished ones.
void Call::await_finished_calls() const {
  if (!was_entered_ && has_threads()) runtime.replayer->await_finished_calls();
}

void Call::diverge(std::string_view expected, std::string_view found) const {
  stop_replay(StopReason::kDivergence, fmt::format("expected {}, found {}", expected, found), place());
}

void Call::stop_unsupported(std::string_view what) const {
  stop_replay(StopReason::kUnsupported, fmt::format("cannot replay {}", what), place());
}

void Call::stop_damaged(std::string_view problem) const {
  stop_replay(StopReason::kDamaged, fmt::format("its record is damaged: {}", problem), place());
}

void Call::stop_unfinished() const { runtime.replayer->end_in_call(place()); }

void Call::differ(std::string_view text) const { note_difference(text, place()); }

void Call::warn(std::string_view topic, std::string_view text) const {
  if (mode_ == Mode::kReplay && is_news(topic)) warn_replay(text, place());
}

bool is_added_call(Bytes start) {
  if (input_mode() != Mode::kReplay || !runtime.replayer->may_add_calls()) return false;
  const Unnoticed unnoticed;
  const bool is_added = [&] {
    if (const std::optional<bool> matches = current_thread.replay->next_call_starts_with(start)) return !*matches;
    const format::UnfinishedCall* unfinished = runtime.replayer->unfinished_call(current_thread.journal.ordinal());
    // Past the end of a journal that was cut short, a loop that waits for the clock would never end.
    if (unfinished == nullptr) {
      return runtime.replay->settings.death != Death::kKill && !runtime.replayer->journal().incomplete();
    }
    return !unfinished->head.starts_with(format::as_text(start));
  }();
  if (is_added && runtime.copies && is_news(kAddedCallsNote)) {
    runtime.recorder->write([](JournalWriter& writer) { writer.append_note(kAddedCallsNote); });
  }
  return is_added;
}

bool is_in_call(uint32_t thread) { return runtime.replayer->is_in_call(thread); }

void Call::note_entered() {
  if (!is_to_be_stored_ || entered_record_ != 0) return;
  if (stamp_.start_ns == 0) stamp_.start_ns = now_ns();
  runtime.recorder->write([&](JournalWriter& writer) {
    entered_record_ = writer.suspend_unfinished(current_thread.journal, stamp_);
    writer.restore_unfinished(current_thread.journal, stamp_, entered_record_);
  });
}

[[gnu::noinline]] void Call::note_reentered() {
  if (!is_to_be_stored_) return;
  runtime.recorder->write(
      [&](JournalWriter& writer) { writer.restore_unfinished(current_thread.journal, stamp_, entered_record_); });
}

Callback::Callback() {
  if (current_thread.call == nullptr || current_thread.outside == 0) return;
  call_ = current_thread.call;
  call_->note_entered();
  in_program_.emplace();
}

Callback::~Callback() {
  in_program_.reset();
  if (call_ != nullptr) call_->note_reentered();
}

}  // namespace mpirr::journal
