// Without counters, a replay cannot find again the moment at which a signal met a thread that was computing. So rr
// does not hear of it: the thread runs on, and the signal is sent anew as its next system call begins. To rr that is
// a signal like any other, and one that it can place.
#pragma once

#include <sys/ptrace.h>
#include <sys/types.h>

#include <csignal>

// For a stop of a thread that rr has resumed with `request`. Returns whether it was for such a signal, or for one that
// the process ignores. If so, rr must wait again, and finds the thread as if that stop had not been.
bool hide_signal(pid_t thread, int stop_code, __ptrace_request request);

// Makes a signal that was sent anew look as it first did, and leaves any other alone.
void restore_held_signal(siginfo_t& info);
