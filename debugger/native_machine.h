// The `calls` engine's machine: the program itself, run again under ptrace. A snapshot is a fork.
#pragma once

#include "debugger/machine.h"
#include "recording/recording.h"

namespace mpirr::debugger {

// SIGCHLD must be blocked.
std::unique_ptr<Machine> start_native_machine(const recording::RecordedRank& rank, ThreadId recorded_pid, Host& host);

}  // namespace mpirr::debugger
