// Under chaos and without counters: interrupts the program's threads in the midst of their computing.
//
// A replay can find a moment again if no earlier one since the thread's last event had the same registers, and so it is
// for an instruction's first run since that event. Between two events, the thread's way is therefore *explored*: each
// function that it enters is decoded, and gets traps at some instructions that may touch shared memory or that call a
// library, and wherever it leads to unknown code. A trap works once, so loops run at full speed. At those of the first
// kind, the thread gets rr::kSwitchSignal. All are gone before rr sees the thread again.
//
// Exploring begins as a thread gets its turn, and at a *gate*: an instruction by which a library has been seen to call
// the program, as OpenMP's does for each region and task.
#pragma once

#include <sys/types.h>

// Before rr's PTRACE_CONT.
void prepare_exploring(pid_t thread);

// Whether this stop of a thread's is of our making.
bool is_explorers_stop(pid_t thread, int stop_code);

// For every stop. Returns whether the thread has been taken further, so that rr must wait again. If not, its code is as
// it was.
bool explore_further(pid_t thread, int stop_code);
