#include "journal/core/call.h"

#include "base/error.h"
#include "format/journal_encoding.h"
#include "journal/core/input.h"
#include "journal/core/position.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/core/rr_footholds.h"
#include "journal/memory/layout.h"
#include "journal/signals/safe_point.h"

MpirrPosition mpirr_position;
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

[[gnu::flatten]] Call::Call(const char* name, const void* site) : name_(name), site_(site) {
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
  stamp_.number = runtime.recorder->next_call_number();
  stamp_.site = runtime.recorder->site_of(thread, site_);
  publish_position(stamp_.number);
  leave_foothold_for_rr();
}

// For want of a record, the call's number is the next one.
[[gnu::noinline]] void Call::begin_replayed() {
  ThreadState& thread = current_thread;
  const auto skipped = thread.replay->skip_inputs();
  if (skipped && runtime.replay->settings.exact) warn_of_skipped_input(*skipped);
  stamp_.number = thread.replay->next_number();
  if (stamp_.number == 0) {
    const format::UnfinishedCall* unfinished = runtime.replayer->unfinished_call(thread.journal.ordinal());
    stamp_.number = unfinished != nullptr ? unfinished->stamp.number : mpirr_position.call + 1;
  }
  publish_position(stamp_.number);
}

Call::~Call() {
  ThreadState& thread = current_thread;
  if (mode_ >= Mode::kRecord) {
    if (!recorded_) end_unusually();
    thread.call = outer_;
    if (outer_ != nullptr) outer_->note_reentered();  // The callback may never return.
    mpirr_position.inside = outer_ != nullptr ? outer_->number() : 0;
  }
  --thread.outside;
}

[[gnu::noinline]] void Call::end_unusually() const {
  if (mode_ == Mode::kRecord) return abandon_journal(fmt::format("an exception was thrown through {}", name_));
  // Passes the kCall record, which serve() has read ahead.
  for (ThreadReplay& replay = *current_thread.replay; entered_record_ != 0;) {
    replay.skip_inputs();
    const JournalRecord* record = replay.take_call({});
    if (record == nullptr || record->stamp.number != number()) diverge("more calls from a callback", "its return");
    if (record->kind == RecordKind::kCall) return;
  }
}

[[gnu::flatten]] void Call::note_unfinished(Bytes head) {
  if (mode_ != Mode::kRecord) return;
  stamp_.start_ns = now_ns();
  runtime.recorder->note_unfinished(current_thread, stamp_, head);
}

void Call::note_briefly(Bytes head) {
  if (mode_ == Mode::kRecord) runtime.recorder->note_briefly(current_thread, stamp_, head);
}

template <typename Payload>
void Call::append(Bytes head, Payload& payload) {
  if (mode_ != Mode::kRecord) return;
  recorded_ = true;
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
  if (mode_ != Mode::kRecord) return;
  if (entered_record_ != 0) return record(head, Bytes());  // Its end must be found by its number.
  recorded_ = true;
  runtime.recorder->write(
      [&](JournalWriter& writer) { writer.append_poll(current_thread.journal, stamp_, head, request_size, now_ns); });
  current_thread.watch.return_from_poll(found_nothing);
}

ServedCall Call::serve(Bytes request) {
  Replayer& replayer = *runtime.replayer;
  ThreadReplay& replay = *current_thread.replay;
  const JournalRecord* record = replay.take_call(request);
  if (record == nullptr) {
    const format::UnfinishedCall* unfinished = replayer.unfinished_call(current_thread.journal.ordinal());
    if (unfinished == nullptr || (outer_ != nullptr && unfinished->stamp.number == outer_->number()))
      replayer.end_before_call({number(), name_, site_});
    return {.head = format::text_bytes(unfinished->head), .finished = false};
  }
  if (outer_ != nullptr && outer_->number() == number()) diverge("no more calls from this callback", name_);
  if (record->kind == RecordKind::kEntered) {
    const JournalRecord* end = replay.end_of_call();
    if (end == nullptr && current_thread.journal.ordinal() == 0) replayer.progress().is_in_last_call = 1;
    if (end == nullptr) return {.head = format::text_bytes(record->head), .finished = false};
    entered_record_ = record->offset;
    record = end;
  }
  stamp_.end_ns = record->stamp.end_ns;
  const ServedCall served{.head = format::text_bytes(record->head), .payload = replayer.payload(*record)};
  replayer.count_served(number());
  return served;
}

void Call::take_signals() const {
  if (current_thread.signals.waiting != 0) attend_to_signals();
}

std::chrono::milliseconds Call::patience() const {
  constexpr std::chrono::seconds kLeast(2);
  const uint64_t last_ns = std::max(runtime.replayer->journal().header().last_ns, stamp_.end_ns + 1);
  const double share = static_cast<double>(stamp_.end_ns) / static_cast<double>(last_ns);
  const auto whole_ms = static_cast<double>(runtime.replay->settings.patience_ms);
  return kLeast + std::chrono::milliseconds(static_cast<int64_t>(share * whole_ms));
}

void Call::diverge(std::string_view expected, std::string_view found) const {
  stop_replay(StopReason::kDivergence, fmt::format("expected {}, found {}", expected, found), {number(), name_, site_});
}

void Call::stop_unsupported(std::string_view what) const {
  stop_replay(StopReason::kUnsupported, fmt::format("cannot replay {}", what), {number(), name_, site_});
}

void Call::stop_damaged(std::string_view problem) const {
  stop_replay(StopReason::kDamaged, fmt::format("its record is damaged: {}", problem), {number(), name_, site_});
}

void Call::stop_unfinished() const { runtime.replayer->end_in_call({number(), name_, site_}); }

void Call::differ(std::string_view text) const { note_difference(text, {number(), name_, site_}); }

void Call::warn(std::string_view topic, std::string_view text) const {
  if (mode_ == Mode::kReplay && is_news(topic)) warn_replay(text, {number(), name_, site_});
}

bool is_added_call(Bytes start) {
  if (input_mode() != Mode::kReplay || runtime.replay->settings.exact) return false;
  const Unnoticed unnoticed;
  if (const std::optional<bool> matches = current_thread.replay->next_call_starts_with(start)) return !*matches;
  const format::UnfinishedCall* unfinished = runtime.replayer->unfinished_call(current_thread.journal.ordinal());
  // Past the end of a journal that was cut short, a loop that waits for the clock would never end.
  if (unfinished == nullptr) {
    return runtime.replay->settings.death != Death::kKill && !runtime.replayer->journal().incomplete();
  }
  return !unfinished->head.starts_with(format::as_text(start));
}

void Call::note_entered() {
  if (mode_ != Mode::kRecord || entered_record_ != 0) return;
  if (stamp_.start_ns == 0) stamp_.start_ns = now_ns();
  runtime.recorder->write([&](JournalWriter& writer) {
    entered_record_ = writer.suspend_unfinished(current_thread.journal, stamp_);
    writer.restore_unfinished(current_thread.journal, stamp_, entered_record_);
  });
}

[[gnu::noinline]] void Call::note_reentered() {
  if (mode_ != Mode::kRecord || recorded_) return;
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
