// Supervises one rank from its start until its recording is closed. Until then it holds back all that would make the
// launcher kill the job: the rank's abort, the close of its PMI socket, and its exit.
#pragma once

#include "launcher/escort.h"
#include "launcher/plan.h"
#include "launcher/rank_proxy.h"
#include "pmi_proxy/launcher_link.h"

namespace mpirr::launcher {

struct KeptRank {
  recording::RankEnd end;
  bool front_is_gone = false;
  bool expects_abort = false;  // See abort_order.h.
};

// Runs the rank and closes its recording, but tells the launcher nothing. `from_front` is as in front.h. The pointers
// may be null.
KeptRank keep_rank(const Plan& plan, RankProxy* proxy, Escort* escort, int from_front);

// All of a keeper's work in `mpirr record`. Returns the ending that the launcher is to see.
Ending run_keeper(const Plan& plan, pmi::LauncherLink* link, int from_front);

}  // namespace mpirr::launcher
