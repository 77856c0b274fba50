// The places at which a signal from outside reaches the program's handler (deferral.h): before and after each MPI
// call, reading of a clock, sleep, and call that concerns signals. A thread counts them, so a replay finds each again.
#pragma once

#include "journal/core/state.h"

namespace mpirr::journal {

// Runs the handlers that are due at the thread's present place.
void attend_to_signals();

// Goes around the call. A handler may run in the constructor and in the destructor, and need not return.
class SafePoint {
 public:
  SafePoint() : counts_(current_thread.runs_program() && !current_thread.signals.is_between_points) {
    if (!counts_) return;
    pass();
    current_thread.signals.is_between_points = true;
  }
  SafePoint(const SafePoint&) = delete;
  SafePoint& operator=(const SafePoint&) = delete;

  ~SafePoint() noexcept(false) {
    if (!counts_) return;
    current_thread.signals.is_between_points = false;
    pass();
  }

 private:
  static void pass() {
    SignalState& signals = current_thread.signals;
    ++signals.place.points;
    if (signals.waiting.load(std::memory_order_relaxed) != 0) attend_to_signals();
  }

  bool counts_;
};

}  // namespace mpirr::journal
