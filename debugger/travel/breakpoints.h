// Where gdb wants the rank to stop.
#pragma once

#include "debugger/travel/trap_runner.h"

namespace mpirr::debugger {

struct Breakpoints {
  std::map<Address, std::vector<std::string>> code;  // With its conditions, of which one must hold if it has any.
  std::set<Watch> watches;
  std::set<int> passed_signals;
  // Going backwards, gdb's own breakpoint in the loader matters only where the program's dlclose is undone.
  bool is_backward = false;

  Tallies tallies() const;

  // Of the tallies that have fired: whether one is a breakpoint whose condition holds, and one that is a watch.
  bool stops_at_code(const Tallies& fired, TrapRunner& runner) const;
  std::optional<Watch> fired_watch(const Tallies& fired) const;
};

}  // namespace mpirr::debugger
