// Finds the position of each stop of a run in which a set of traps is counted from start to end.
#pragma once

#include "debugger/travel/trap_runner.h"

namespace mpirr::debugger {

class PositionTracker {
 public:
  PositionTracker(TrapRunner& runner, std::optional<Position> start)
      : runner_(runner), origin_(std::move(start)), call_(runner.progress().call) {}

  // To be called at every stop at which a tally has fired, except a step's.
  std::optional<Position> position_of_stop(const Tallies& tallies);

 private:
  TrapRunner& runner_;
  std::optional<Position> origin_;
  uint64_t call_;
  std::map<Trap, uint64_t> counts_;
};

}  // namespace mpirr::debugger
