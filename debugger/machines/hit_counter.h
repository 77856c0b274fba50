// Counts how often a thread runs one instruction, in the kernel: 4 us a time, against 30 to 300 for a stop. It takes a
// debug register, and no hardware counter.
#pragma once

#include "debugger/machines/machine.h"

namespace mpirr::debugger {

// The thread gets `signal` at about its `limit`-th time. Null where perf_event_open is forbidden, or no debug register
// is free.
std::unique_ptr<HitCounter> count_in_kernel(pid_t thread, Address address, uint64_t limit, int signal);

}  // namespace mpirr::debugger
