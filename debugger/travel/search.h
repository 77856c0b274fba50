// Finds the last breakpoint or watchpoint before a moment, by running the stretches between checkpoints again, the
// latest first.
#pragma once

#include "debugger/travel/breakpoints.h"
#include "debugger/travel/moment.h"
#include "debugger/travel/navigator.h"

namespace mpirr::debugger {

struct Hit {
  Moment moment;               // For a watch, just after the instruction.
  std::optional<Watch> watch;  // Nothing for a breakpoint.
};

std::optional<Hit> last_hit_before(const Moment& present, const Breakpoints& breakpoints, Driver& driver,
                                   Navigator& navigator);

}  // namespace mpirr::debugger
