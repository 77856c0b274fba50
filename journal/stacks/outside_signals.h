// Signals from timers and from other processes, which come at another moment in a replay, or not at all.
// All of this is async-signal-safe.
#pragma once

#include <csignal>

namespace mpirr::journal::stacks {

using Handler = void (*)(int, siginfo_t*, void*);

// Whether programs are sent this signal, and act on it.
bool is_watched_signal(int signal);

bool is_from_outside(int signal, const siginfo_t& info);

// Whether a replay drops it now, if it is.
bool is_withheld(int signal);

// Notes in the `stacks` file the first time that a signal comes from outside. Returns whether this is it.
bool note_arrival(int signal, const siginfo_t& info);

// Runs the program's handler, and notes that.
void run_noted(Handler handler, siginfo_t* info, void* context);

}  // namespace mpirr::journal::stacks
