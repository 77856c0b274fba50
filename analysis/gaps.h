// Keeps a diagnosis true where a full journal's summary (format/gap_summary.h) has given up some of its counts.
#pragma once

#include <string>
#include <vector>

#include "analysis/survey.h"

namespace mpirr::analysis {

// Once all ranks are in: finds the tags of messages that were counted without, where that can be done. Then it removes
// the channels, and marks the operations, of which too little is known.
void settle_counts(JobSurvey& job);

// What is not known because of the gaps, as sentences.
std::vector<std::string> describe_gaps(const JobSurvey& job);

}  // namespace mpirr::analysis
