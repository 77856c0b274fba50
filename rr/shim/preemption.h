// Without counters, a replay cannot find again the moment at which rr's timer preempted a thread, and the trace is cut
// there. So the timer only prompts a look at a thread that keeps another waiting. One that spins gets a signal, which a
// replay can place. It is preempted only where the job would otherwise hang.
#pragma once

#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/types.h>

// To be told of each of rr's requests.
void note_ptrace_request(__ptrace_request request, pid_t thread);

// Before its PTRACE_CONT, if that passes no signal.
void prepare_resumption(pid_t thread);

// Has rr's waits fail with EINTR at this interval, or with 0 no longer.
void tick_every(timeval interval);
