// The `rr` engine's machine: a client of the gdb server in `rr replay`, and the only thing that ever talks to it.
#pragma once

#include "debugger/machines/machine.h"
#include "recording/recording.h"

namespace mpirr::debugger {

std::unique_ptr<Machine> start_rr_machine(const recording::RecordedRank& rank, Console& console);

}  // namespace mpirr::debugger
