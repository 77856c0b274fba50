// Without counters, rr switches threads only at system calls. The shim deals with a thread that spins on another, but
// some loops look like long computing, and then all that can be done is to say so.
#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <utility>

#include "launcher/rank_process.h"

namespace mpirr::launcher {

class SpinNotice {
 public:
  // Call it often. It speaks once at most.
  void look(const RankProcess& rank, const Plan& plan);

 private:
  std::chrono::steady_clock::time_point next_look_;
  std::set<std::pair<pid_t, uint64_t>>
      waiting_;  // Threads that rr held at the last look, and how often each had slept.
};

}  // namespace mpirr::launcher
