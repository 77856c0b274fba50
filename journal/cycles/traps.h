// Where no jump fits, as for some instructions of a program at a fixed address, ud2 leads to the stub by way of
// SIGILL. That takes microseconds, and would kill a thread that blocks the signal. So it is only for the
// modules of the start, which are known before any thread can have done so.
#pragma once

#include <ucontext.h>

#include <csignal>
#include <string_view>

#include "journal/cycles/sites.h"

namespace mpirr::journal::cycles {

// In the journal of a rank that has any.
inline constexpr std::string_view kTrapsNote =
    "some of its readings of the cycle counter are traps, which raise SIGILL";

// Its patch is not yet in place. `protection` is that of its segment.
void add_trap(const MpirrCycleSite& site, int protection);
bool has_traps();
// Once our handler stands in front of those that libraries' constructors have set.
void arm_traps();

// For the handler of SIGILL: if it is one of ours, makes the thread go on in the stub.
bool resume_after_trap(ucontext_t& context);

// While recording, at each reading: tells the user once if traps have become a burden.
void mind_cost_of_traps();
// How much of this thread's time has gone into a trap since it last asked, at most.
uint64_t take_trap_time_ns();

// `event`, or else `copy`, made of it: glibc 2.36 runs a timer's function with all signals blocked.
sigevent* with_trap(sigevent* event, sigevent& copy);

// `set`, or else `copy`, made of it: signals that may be blocked.
const sigset_t* without_trap(const sigset_t* set, sigset_t& copy);

}  // namespace mpirr::journal::cycles
