#include "debugger/travel/position_tracker.h"

namespace mpirr::debugger {

std::optional<Position> PositionTracker::position_of_stop(const Tallies& tallies) {
  // At the very start of a call, the count from there would be 0.
  if (const uint64_t call = runner_.progress().call; call != call_ && runner_.is_past_start_of_call()) {
    call_ = call;
    origin_ = {.call = call};
    counts_.clear();
  }
  std::optional<Position> position;
  for (const Tally& tally : tallies) {
    if (!tally.fired || !origin_) continue;
    Trap trap = tally.trap;
    if (trap == runner_.next_call()) return Position{runner_.progress().call};
    if (trap.kind == Trap::Kind::Code) trap.thread = runner_.stop().thread;
    if (trap.kind == Trap::Kind::Signal) trap.signal = runner_.stop().signal;
    const uint64_t count = ++counts_[trap];
    // Code is the quicker to count.
    if (!position || trap.kind == Trap::Kind::Code) position = origin_->then(trap, count);
  }
  return position;
}

}  // namespace mpirr::debugger
