#pragma once

// A file that the failed rank opened last, and that another rank removed or was writing.

#include "analysis/findings.h"
#include "analysis/survey.h"

namespace mpirr::analysis {

std::optional<Finding> find_file_lead(const JobSurvey& job, const RankSurvey& failed,
                                      symbols::SourceResolver& resolver);

}  // namespace mpirr::analysis
