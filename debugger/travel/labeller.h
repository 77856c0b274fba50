// Names the stops of a run in which a set of traps is counted from start to end.
#pragma once

#include "debugger/travel/driver.h"

namespace mpirr::debugger {

class Labeller {
 public:
  Labeller(Driver& driver, std::optional<Position> start)
      : driver_(driver), origin_(std::move(start)), call_(driver.progress().call) {}

  // To be called at every stop at which a tally has fired, except a step's.
  std::optional<Position> label(const Tallies& tallies);

 private:
  Driver& driver_;
  std::optional<Position> origin_;
  uint64_t call_;
  std::map<Trap, uint64_t> counts_;
};

}  // namespace mpirr::debugger
