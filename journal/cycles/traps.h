// Where no jump fits, as for some instructions of a program at a fixed address, ud2 leads to the stub by way of
// SIGILL. That takes microseconds, and would kill a thread that blocks the signal. So it is only for the
// modules of the start, which are known before any thread can have done so.
#pragma once

#include <ucontext.h>

#include <csignal>

#include "journal/cycles/sites.h"

namespace mpirr::journal::cycles {

// Its patch is not yet in place. `protection` is that of its segment.
void add_trap(const MpirrCycleSite& site, int protection);
bool has_traps();
// Once our handler stands in front of those that libraries' constructors have set.
void arm_traps();

// For the handler of SIGILL: if it is one of ours, makes the thread go on in the stub.
bool resume_after_trap(ucontext_t& context);

// `set`, or else `copy`, made of it: signals that may be blocked.
const sigset_t* without_trap(const sigset_t* set, sigset_t& copy);

}  // namespace mpirr::journal::cycles
