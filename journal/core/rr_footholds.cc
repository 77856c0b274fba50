#include "journal/core/rr_footholds.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "journal/core/state.h"

namespace mpirr::journal {
namespace {

constexpr uint64_t kNsPerFoothold = 10'000'000;
constexpr uint64_t kMostSavedFootholds = 256;

// Threads may lose each other's updates, which only changes the ration.
constinit std::atomic<uint64_t> footholds_earned = kMostSavedFootholds;
constinit std::atomic<uint64_t> footholds_used;

}  // namespace

bool runs_under_rr() {
  static const bool answer = getenv("RUNNING_UNDER_RR") != nullptr;
  return answer;
}

void leave_foothold_for_rr() {
  const uint64_t earned = footholds_earned.load(std::memory_order_relaxed);
  const uint64_t used = footholds_used.load(std::memory_order_relaxed);
  if (!runs_under_rr() || used >= earned) return;
  footholds_used.store(std::max(used, earned - kMostSavedFootholds) + 1, std::memory_order_relaxed);
  // By number, as gdb cannot unwind from rr 5.6's patch of libc's getpgrp, and a cut trace may end here.
  syscall(SYS_getpgrp);
}

void share_processor_under_rr() {
  constexpr unsigned kQueriesPerTurn = 2048;
  [[gnu::tls_model("initial-exec")]] static constinit thread_local unsigned queries = 0;
  if (++queries % kQueriesPerTurn == 0 && runs_under_rr() && has_threads()) syscall(SYS_sched_yield);
}

void note_time_for_footholds(uint64_t now_ns) {
  footholds_earned.store(kMostSavedFootholds + now_ns / kNsPerFoothold, std::memory_order_relaxed);
}

}  // namespace mpirr::journal
