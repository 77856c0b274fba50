#pragma once

// Where the members of a communicator began to meet in collectives that they called from different lines. Calls with
// like arguments match whatever they are for, so the hang may come much later.

#include "analysis/findings.h"
#include "analysis/history.h"
#include "analysis/survey.h"

namespace mpirr::analysis {

// Looks only where the members have made different numbers of collectives, or ones that do not match.
std::optional<Finding> find_out_of_step(const JobSurvey& job, const History& history, Findings& findings);

// Ranks that wait in different MPI calls inside one function of HDF5.
std::optional<Finding> find_parting_in_hdf5(const JobSurvey& job);

}  // namespace mpirr::analysis
