// The `calls` engine's machine: the program itself, run again under ptrace. A snapshot is a fork.
#pragma once

#include "base/process.h"
#include "debugger/machines/machine.h"

namespace mpirr::debugger {

// SIGCHLD must be blocked.
std::unique_ptr<Machine> start_native_machine(Launch launch, bool has_terminal, ThreadId recorded_pid,
                                              Console& console);

}  // namespace mpirr::debugger
