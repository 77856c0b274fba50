// What is refused before any rank of a rerun starts. Each function throws the cause and the remedy.
#pragma once

#include "launcher/placement.h"
#include "recording/recording.h"
#include "rerun/planner.h"
#include "rerun/request.h"

namespace mpirr::rerun {

// Once for the job. `protocol` is as in RankStart.
void admit_job(const RerunRequest& request, const recording::Recording& recording, const launcher::Placement& placement,
               const std::string& protocol);

// Opens a rank whose journal reaches its end.
recording::RecordedRank admit_rank(const recording::Recording& recording, int number);

void admit_habits(const RerunRequest& request, int rank, const Habits& habits);

}  // namespace mpirr::rerun
