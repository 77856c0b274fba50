// Counts how often a thread runs one instruction, in the kernel: 4 us a time, against 30 to 300 for a stop. It takes a
// debug register, and no hardware counter.
#pragma once

#include "base/fd.h"
#include "debugger/machine.h"

namespace mpirr::debugger {

class HitCounter {
 public:
  // The thread gets `signal` at about its `limit`-th time.
  HitCounter(pid_t thread, Address address, uint64_t limit, int signal);

  // False where perf_event_open is forbidden, or no debug register is free.
  explicit operator bool() const { return static_cast<bool>(event_); }

  uint64_t count() const;

 private:
  Fd event_;
};

}  // namespace mpirr::debugger
