// Waits for a rank to end, passing signals on, and ends it if the launcher, the user's limits or the rank itself ask.
#pragma once

#include <chrono>
#include <optional>
#include <set>

#include "launcher/audit.h"
#include "launcher/escort.h"
#include "launcher/rank_process.h"
#include "launcher/rank_proxy.h"
#include "launcher/space_guard.h"
#include "launcher/spin_notice.h"
#include "recording/manifest.h"

namespace mpirr::launcher {

class RankWatcher {
 public:
  // `proxy` and `escort` may be null, and so may `audit` for a rank that is not recorded.
  RankWatcher(const Plan& plan, RankProcess& rank, RankProxy* proxy, Audit* audit, Escort* escort, int from_front);

  // Returns when the rank's first process has ended.
  void run();

  // Fills in how and when it ended, at whose hands, and the notes that the user has been told.
  void explain(const Ending& ending, recording::RankEnd& end);

  const std::set<int>& launcher_signals() const { return launcher_signals_; }
  bool front_is_gone() const { return from_front_ < 0; }
  // Another rank's keeper is about to abort the job; see abort_order.h.
  bool expects_abort() const { return expects_abort_; }

 private:
  using Clock = std::chrono::steady_clock;

  void hear_front();
  void end_for_launcher();
  void hear_proxy();
  void check_limits();
  void halt_for_escort();
  bool is_time_up_elsewhere() const;
  void intervene(recording::EndedBy who, Clock::duration delay = {});
  void save_stacks();
  void kill_rank();

  const Plan& plan_;
  RankProcess& rank_;
  RankProxy* proxy_;
  Audit* audit_;
  Escort* escort_;
  SpaceGuard space_{plan_};
  SpinNotice spin_notice_;
  int from_front_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Clock::time_point kill_time_ = Clock::time_point::max();
  Clock::time_point hang_up_time_ = Clock::time_point::max();
  bool expects_abort_ = false;
  bool has_tried_gently_ = false;
  std::optional<recording::EndedBy> intervention_;  // Only the first counts.
  int64_t time_ns_ = 0;
  std::set<int> launcher_signals_;
  std::vector<std::string> notes_;
};

}  // namespace mpirr::launcher
