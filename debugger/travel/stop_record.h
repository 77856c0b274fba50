// What a rank was like at a position: enough to know it again, and to answer gdb's first questions without going there.
#pragma once

#include "debugger/travel/trap_runner.h"

namespace mpirr::debugger {

class StopRecord {
 public:
  // The runner's present. Without a position, mpirr does not know the way to it.
  StopRecord(TrapRunner& runner, std::optional<Position> where);

  // Throws unless the runner stands at a moment that looks the same.
  void verify(TrapRunner& runner) const;

  // Whether this is where an MPI call gets its number.
  bool is_start_of_call() const { return position && position->legs.empty() && progress.inside != 0; }

  // Nothing unless it is in the top frames.
  std::optional<std::string> read(Address address, size_t size) const;

  // Whether the runner's rank has the same bytes there, wherever it stands now.
  bool shares_code(TrapRunner& runner, Address address, size_t size) const;

  std::optional<Position> position;
  Stop stop;
  Registers registers;
  TrapRunner::Progress progress;

 private:
  std::map<Address, std::string> stack_;
  Mapping code_;  // That of its instruction.
  size_t fingerprint_ = 0;
};

// True if the program has threads, whose order the machine does not repeat.
bool may_race(TrapRunner& runner, const TrapRunner::Progress& progress);

// Throws, unless the moment is on a thread whose moments can be found again.
void require_repeatable(TrapRunner& runner, const Stop& stop);

}  // namespace mpirr::debugger
