// Closes the recording of a rank that has ended: examines its trace, seals its files, and writes the end manifest.
#pragma once

#include <set>

#include "launcher/plan.h"

namespace mpirr::launcher {

// Completes `end`. What goes wrong becomes one of its notes, since the job's own ending matters more.
void close_recording(const Plan& plan, pid_t first_process, const std::set<int>& launcher_signals,
                     recording::RankEnd& end);

}  // namespace mpirr::launcher
