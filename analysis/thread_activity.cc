#include "analysis/thread_activity.h"

#include <algorithm>

namespace mpirr::analysis {
namespace {

// Sound programs poll between pieces of work, so a brief loop is no wait.
constexpr uint64_t kShortestPollingWaitNs = 500'000'000;

}  // namespace

void ThreadActivity::add(const format::CallRecord& call) {
  const bool is_local = call.kind == format::CallKind::kLocal;
  communicates_ |= !is_local;
  if (!call.finished) {
    const bool returns_at_once = is_local || (call.form == format::CallForm::kPoll && call.error == 0);
    (returns_at_once ? brief_ : unfinished_) = call;
  }
  if (is_local || !call.finished) return;
  if (!call.failed_poll) return polls_.clear();

  if (polls_.empty()) first_poll_ns_ = call.start_ns;
  last_poll_ns_ = std::max(last_poll_ns_, call.end_ns);
  const format::Envelope wanted = call.receive.value_or(format::Envelope());
  const PollKey key(call.site.offset, call.requests.empty() ? call.communicator : call.requests[0], wanted.peer,
                    wanted.tag);
  polls_.try_emplace(key, call).first->second.end_ns = call.end_ns;
}

std::vector<format::CallRecord> ThreadActivity::waiting_calls(std::optional<uint64_t> end_ns) const {
  return unfinished_ ? std::vector{*unfinished_} : lasting_polls(end_ns);
}

std::vector<format::CallRecord> ThreadActivity::polls_before_abort() const {
  return unfinished_ && unfinished_->abort_code ? lasting_polls(unfinished_->start_ns)
                                                : std::vector<format::CallRecord>();
}

std::vector<format::CallRecord> ThreadActivity::lasting_polls(std::optional<uint64_t> end_ns) const {
  const uint64_t polled_ns = last_poll_ns_ - std::min(last_poll_ns_, first_poll_ns_);
  // The journal notes the time of only some of a loop's polls, so its last may be well before the end.
  const bool polled_to_the_end = !end_ns || *end_ns <= last_poll_ns_ + polled_ns;
  if (polled_ns < kShortestPollingWaitNs || !polled_to_the_end) return {};

  std::vector<format::CallRecord> calls;
  for (const auto& [key, poll] : polls_) {
    if (poll.end_ns >= first_poll_ns_ + polled_ns / 2) calls.emplace_back(poll).start_ns = first_poll_ns_;
  }
  std::ranges::sort(calls, {}, &format::CallRecord::number);
  return calls;
}

}  // namespace mpirr::analysis
