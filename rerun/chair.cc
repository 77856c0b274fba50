#include "rerun/chair.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "rerun/verdict.h"

namespace mpirr::rerun {
namespace {

using namespace std::chrono_literals;
using Stage = Note::Stage;

// Ranks that only lost a peer when recorded may or may not notice again.
constexpr auto kTimeToFollowFailure = 500ms;
// Peers may need the call that a rank never finished.
constexpr auto kStandstillForGate = 1s;
// A refusal is not held up by ranks that are still reading their journals, or have yet to start.
constexpr auto kTimeToJoinRefusal = 2s;

std::string split_window(const std::vector<Note>& notes) {
  std::map<std::string, size_t> first_ranks;
  for (size_t rank = 0; rank < notes.size(); ++rank) {
    if (!notes[rank].shares_window) continue;
    const size_t first = first_ranks.try_emplace(notes[rank].recorded_host, rank).first->second;
    if (notes[first].host == notes[rank].host) continue;
    return fmt::format(
        "ranks {} and {} had shared windows on one host, and are now on {} and {}; place the ranks as they were", first,
        rank, printable(notes[first].host), printable(notes[rank].host));
  }
  return "";
}

}  // namespace

Chair::Chair(const RerunRequest& request, int size, Speaker speak, Clock::time_point now)
    : request_(request), speak_(std::move(speak)), notes_(size), heard_(size, now), is_lost_(size), moved_(now) {}

void Chair::hear(int rank, const Note& note, Clock::time_point now) {
  Note& known = notes_[rank];
  if (note.beat != known.beat) heard_[rank] = now;
  if (note.stage != known.stage || note.motion != known.motion || note.is_debugged) moved_ = now;
  known = note;
}

void Chair::admit(const fs::path& recording) {
  order_.recording = recording;
  order_.stage = std::max(order_.stage, Order::Stage::kPrepare);
}

void Chair::dismiss() { order_.stage = Order::Stage::kLeave; }

bool Chair::is_over() const { return order_.stage == Order::Stage::kLeave && have_all_reached(Stage::kGone); }

bool Chair::have_all_reached(Stage stage) const {
  for (size_t rank = 0; rank < notes_.size(); ++rank) {
    if (notes_[rank].stage < stage && !is_lost_[rank]) return false;
  }
  return true;
}

const Order& Chair::decide(Clock::time_point now) {
  const Order before = order_;
  if (must_halt(now)) order_.stage = std::max(order_.stage, Order::Stage::kHalt);
  if (order_.stage == Order::Stage::kPrepare && have_all_reached(Stage::kReady)) start();
  if (order_.stage == Order::Stage::kRun) watch(now);
  if (order_ != before) moved_ = now;
  if (order_.stage == Order::Stage::kHalt) conclude(now);
  return order_;
}

bool Chair::must_halt(Clock::time_point now) {
  std::vector<int> silent;
  bool has_fault = false;
  for (int rank = 0; rank < std::ssize(notes_); ++rank) {
    const Note& note = notes_[rank];
    if (note.stage != Stage::kGone && now - heard_[rank] > kLongestSilence) is_lost_[rank] = true;
    if (is_lost_[rank]) silent.push_back(rank);
    has_fault |= (note.fault && note.fault_kind != Note::Fault::kAtEnd) || note.was_ended_by_launcher ||
                 note.ending == Note::Ending::kInterrupted;
  }
  if (!silent.empty() && order_.stage < Order::Stage::kHalt) {
    trouble_ = fmt::format("no word from {} for {} s; {}", name_ranks(silent), kLongestSilence.count(),
                           notes_[silent.front()].beat != 0
                               ? "a host or a process of mpirr has been lost"
                               : "every rank must run mpirr rerun, and see the recording on a shared file system");
  }
  return has_fault || !silent.empty();
}

void Chair::start() {
  trouble_ = split_window(notes_);
  order_.stage = trouble_.empty() ? Order::Stage::kRun : Order::Stage::kHalt;
}

void Chair::watch(Clock::time_point now) {
  const bool has_failed = std::ranges::any_of(notes_, [](const Note& note) {
    return note.ending == Note::Ending::kFailed || note.ending == Note::Ending::kFailedInCall;
  });
  const bool is_at_end = have_all_reached(Stage::kSettled) || (has_failed && have_all_reached(Stage::kDying));
  if (!is_at_end) {
    if (have_all_reached(Stage::kAtGate)) order_.gate = Order::Gate::kAll;
    return watch_standstill(now);
  }
  const bool is_held = request_.holds || std::ranges::any_of(notes_, &Note::is_debugged);
  if (is_held && !have_all_reached(Stage::kDone)) {
    if (!std::exchange(has_told_of_hold_, true)) std::ranges::for_each(describe_hold(request_, notes_), speak_);
  } else if (have_all_reached(Stage::kSettled) || now - moved_ > kTimeToFollowFailure) {
    order_.stage = Order::Stage::kHalt;
  }
}

// Of the calls that are open, the one that finished first when recorded needed none of the others to finish. So it is
// the one that should finish now, and in about the time that it took then.
void Chair::watch_standstill(Clock::time_point now) {
  const Note* first = nullptr;
  bool is_any_at_gate = false;
  for (const Note& note : notes_) {
    is_any_at_gate |= note.stage == Stage::kAtGate;
    if (note.stage == Stage::kReady || (note.stage == Stage::kRunning && !note.is_overdue)) return;
    if (note.stage != Stage::kRunning && note.stage != Stage::kDying) continue;
    if (first == nullptr || std::pair(note.stage, note.due_ns) < std::pair(first->stage, first->due_ns)) first = &note;
  }
  if (first == nullptr || !first->is_overdue) return;
  if (order_.gate == Order::Gate::kNone && now - moved_ > kStandstillForGate && is_any_at_gate) {
    order_.gate = Order::Gate::kThoseInCalls;
  } else if (now - moved_ <= std::chrono::milliseconds(first->patience_ms)) {
    return;
  } else if (order_.gate != Order::Gate::kAll && is_any_at_gate) {
    order_.gate = Order::Gate::kAll;  // A call may have ended only at the death of a peer.
  } else {
    order_.stuck_rank = static_cast<int>(first - notes_.data());
    order_.stage = Order::Stage::kHalt;
  }
}

void Chair::conclude(Clock::time_point now) {
  const bool is_late = now - moved_ > kTimeToJoinRefusal;
  for (size_t rank = 0; is_late && rank < notes_.size(); ++rank) {
    if (notes_[rank].beat == 0) is_lost_[rank] = true;
  }
  const bool are_all_done = have_all_reached(Stage::kDone);
  const bool is_refused = std::ranges::any_of(
      notes_, [](const Note& note) { return note.fault && note.fault_kind == Note::Fault::kRefusal; });
  if (!are_all_done && !(is_late && is_refused)) return;
  const Verdict verdict = judge_job(request_, notes_, trouble_);
  if (!std::exchange(has_spoken_, true)) std::ranges::for_each(verdict.lines, speak_);
  if (!are_all_done) return;
  order_.stage = Order::Stage::kClear;
  order_.status = verdict.status;
  order_.is_imposed = verdict.is_imposed;
  order_.ender = verdict.ender;
}

}  // namespace mpirr::rerun
