#include "launcher/spin_notice.h"

#include <string>
#include <utility>

#include "base/error.h"
#include "base/procfs.h"
#include "base/text.h"
#include "launcher/notices.h"

namespace mpirr::launcher {
namespace {

constexpr std::chrono::seconds kSuspiciousTurn{5};

bool one_runs_while_another_waits(const RankProcess& rank) {
  std::string states;
  for (const pid_t process : rank.processes()) {
    for (const pid_t thread : threads_of(process)) states += process_state(thread).value_or(ProcessState{}).state;
  }
  return contains(states, "R") && contains(states, "t");
}

}  // namespace

void SpinNotice::look(const RankProcess& rank, const Plan& plan) {
  const auto now = std::chrono::steady_clock::now();
  if (now < next_look_) return;
  next_look_ = now + kSuspiciousTurn;
  const uint64_t sleeps = sleeps_of(rank.rr_pid());
  if (std::exchange(rr_sleeps_, sleeps) != sleeps || !one_runs_while_another_waits(rank)) return;
  next_look_ = std::chrono::steady_clock::time_point::max();
  say_once(plan, fmt::format("rank {}: one thread has kept the others waiting for {} s; if it spins on them, make it "
                             "yield, or use --engine calls",
                             plan.placement.rank, kSuspiciousTurn.count()));
}

}  // namespace mpirr::launcher
