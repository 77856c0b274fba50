// rr buffers a system call that may block only if the kernel tells it when that happens, so that another thread can
// run. The event that does so counts in the kernel, which kernel.perf_event_paranoid 2 forbids; rr 5.9's other event
// needs Linux 6.10. So the rank gets an event that is allowed and never fires, and a thread of the shim's sends its
// signal.
//
// That comes some milliseconds later than the kernel's would, and only for a thread that still sleeps then.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <csignal>

// To be told of the registers that rr reads.
void note_registers(pid_t thread, const user_regs_struct& registers);
// And of the thread that may be in a buffered call from now on, or of 0.
void watch_for_blocking(pid_t thread);

// Makes the shim's signal look like the kernel's, and leaves any other alone.
void restore_blocking_signal(siginfo_t& info);
