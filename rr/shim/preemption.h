// Without counters, a replay cannot find again the moment at which rr's timer preempted a thread, and the trace is cut
// there. So the timer fires only where the job would otherwise hang: for a thread that spins while another waits.
#pragma once

#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/types.h>

// To be told of each of rr's requests.
void note_ptrace_request(__ptrace_request request, pid_t thread);

// Has rr's waits fail with EINTR at this interval, or with 0 no longer.
void tick_every(timeval interval);
