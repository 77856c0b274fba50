// Without counters, rr switches threads only at system calls. A thread that spins on another's progress then hangs a
// job that runs well without mpirr. From outside it looks like long computing, so all that can be done is to say so.
#pragma once

#include <chrono>
#include <cstdint>

#include "launcher/rank_process.h"

namespace mpirr::launcher {

class SpinNotice {
 public:
  // Call it often. It speaks once at most.
  void look(const RankProcess& rank, const Plan& plan);

 private:
  std::chrono::steady_clock::time_point next_look_;
  uint64_t rr_sleeps_ = 0;
};

}  // namespace mpirr::launcher
