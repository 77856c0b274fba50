#pragma once

// Leads from what a failed rank got from the system.

#include "analysis/findings.h"
#include "analysis/survey.h"

namespace mpirr::analysis {

// A file that it opened last, and that another rank removed or was writing.
std::optional<Finding> find_file_lead(const JobSurvey& job, const RankSurvey& failed,
                                      symbols::SourceResolver& resolver);

// For want of a better one: it has started threads, whose races are in no journal.
std::optional<Finding> find_thread_lead(const RankSurvey& failed);

}  // namespace mpirr::analysis
