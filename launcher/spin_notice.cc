#include "launcher/spin_notice.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/procfs.h"
#include "launcher/notices.h"

namespace mpirr::launcher {
namespace {

constexpr std::chrono::seconds kSuspiciousTurn{5};

}  // namespace

void SpinNotice::look(const RankProcess& rank, const Plan& plan) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return;
  next_look_ = now + kSuspiciousTurn;
  const auto earlier = std::exchange(waiting_, {});
  bool one_runs = false;
  for (const pid_t process : rank.processes()) {
    for (const pid_t thread : threads_of(process)) {
      const char state = process_state(thread).value_or(ProcessState{}).state;
      if (state == 't') waiting_.emplace(thread, sleeps_of(thread));
      one_runs = one_runs || state == 'R';
    }
  }
  if (!one_runs || std::ranges::none_of(waiting_, [&](const auto& thread) { return earlier.contains(thread); })) return;
  next_look_ = std::chrono::steady_clock::time_point::max();
  say_once(plan, fmt::format("rank {}: one thread has kept the others waiting for {} s; if it spins on them, make it "
                             "yield, or use --engine calls",
                             plan.placement.rank, kSuspiciousTurn.count()));
}

}  // namespace mpirr::launcher
