// Puts the last state of each rank into words, and folds ranks that are alike.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis.h"
#include "analysis/failures.h"
#include "analysis/waits.h"

namespace mpirr::analysis {

// As RankSet::name().
std::string name_ranks_briefly(const std::vector<int>& ranks);

// "outside MPI at solver.c:88, after MPI_Bcast at solver.c:70", for a rank that was in no MPI call.
std::string describe_place_outside_mpi(const RankSurvey& rank);

// In the order of their lowest ranks.
std::vector<RankState> fold_states(const JobSurvey& job, const Waits& waits, const std::vector<Failure>& failures);
std::vector<SharedStack> fold_stacks(const JobSurvey& job);

}  // namespace mpirr::analysis
