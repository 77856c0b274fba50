// Finds the last breakpoint or watchpoint before a moment, by running the stretches between checkpoints again, the
// latest first.
#pragma once

#include "debugger/travel/breakpoints.h"
#include "debugger/travel/checkpoint_seeker.h"
#include "debugger/travel/stop_record.h"

namespace mpirr::debugger {

struct Hit {
  StopRecord record;           // For a watch, just after the instruction.
  std::optional<Watch> watch;  // Nothing for a breakpoint.
};

std::optional<Hit> last_hit_before(const StopRecord& present, const Breakpoints& breakpoints, TrapRunner& runner,
                                   CheckpointSeeker& seeker);

}  // namespace mpirr::debugger
