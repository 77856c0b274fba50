// A signal from a timer or another process comes between any two instructions, where no replay could put it again. So
// it is held back, as if it were blocked, until the thread's next safe point; the journal says which that was.
//
// A timer nudges the thread meanwhile. If it is blocked, or reaches no safe point for too long, the handler is forced
// on it. Inside an MPI call that is as exact as a callback. Elsewhere a replay can only go by the clock, and says so.
#pragma once

#include <csignal>

namespace mpirr::journal {

// Whether signals and timers go through the journal: from MPI_Init on, unless the recording is of format 1.
bool are_signals_journalled();
// As MPI_Init begins.
void start_journalling_signals();

// The kernel's handler for a signal that the program has one for. Async-signal-safe.
void on_deferrable_signal(int signal, siginfo_t* info, void* context);

// Goes around the start of a thread of the MPI library's, which would take the signals that the program has blocked.
class ProgramSignalsBlocked {
 public:
  ProgramSignalsBlocked();
  ProgramSignalsBlocked(const ProgramSignalsBlocked&) = delete;
  ProgramSignalsBlocked& operator=(const ProgramSignalsBlocked&) = delete;
  ~ProgramSignalsBlocked();

 private:
  sigset_t before_;
};

// After the thread has changed its mask.
void note_signal_mask();
// After a replay has served an input, behind which a forced signal may have come into view.
void look_for_forced_signal();
// Before a recorded thread sleeps.
void stop_needless_nudge();
// Before the thread ends.
void release_nudge_timer();

}  // namespace mpirr::journal
