#include "debugger/travel/labeller.h"

namespace mpirr::debugger {

std::optional<Position> Labeller::label(const Tallies& tallies) {
  // At the very start of a call, the count from there would be 0.
  if (const uint64_t call = driver_.progress().call; call != call_ && driver_.is_past_start_of_call()) {
    call_ = call;
    origin_ = {.call = call};
    counts_.clear();
  }
  std::optional<Position> position;
  for (const Tally& tally : tallies) {
    if (!tally.fired || !origin_) continue;
    Trap trap = tally.trap;
    if (trap == driver_.next_call()) return Position{driver_.progress().call};
    if (trap.kind == Trap::Kind::Code) trap.thread = driver_.stop().thread;
    if (trap.kind == Trap::Kind::Signal) trap.signal = driver_.stop().signal;
    const uint64_t count = ++counts_[trap];
    // Code is the quicker to count.
    if (!position || trap.kind == Trap::Kind::Code) position = origin_->then(trap, count);
  }
  return position;
}

}  // namespace mpirr::debugger
