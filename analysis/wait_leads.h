#pragma once

// Leads from where the ranks stood at the end.

#include "analysis/findings.h"
#include "analysis/survey.h"
#include "analysis/unmatched.h"

namespace mpirr::analysis {

// Follows what a failed rank was waiting for, from rank to rank, to the one that did not do its part.
std::optional<Finding> find_awaited_rank(const JobSurvey& job, const Unmatched& unmatched, const RankSurvey& failed);

// A thread that is in an MPI call, and holds a mutex for which another waits.
std::optional<Finding> find_held_mutex(const JobSurvey& job);

// A collective that all members have long since joined, and that has not completed.
std::optional<Finding> find_lost_operation(const JobSurvey& job);

}  // namespace mpirr::analysis
