// Supervises one rank from its start until its recording is closed. Until then it holds back all that would make the
// launcher kill the job: the rank's abort, the close of its PMI socket, and its exit.
#pragma once

#include "launcher/plan.h"
#include "pmi_proxy/launcher_link.h"

namespace mpirr::launcher {

// `from_front` gives one byte for each signal to pass on, and ends when the front does. All signals must be blocked.
// Returns the ending that the launcher is to see.
Ending run_keeper(const Plan& plan, pmi::LauncherLink* link, int from_front);

}  // namespace mpirr::launcher
