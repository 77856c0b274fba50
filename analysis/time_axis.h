// Puts the calls of all ranks on one axis of time, which starts at 0, although the clocks of hosts differ.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/messages.h"
#include "recording/recording.h"

namespace mpirr::analysis {

// For each of `ranks` that has a journal, what to add to the times of its calls.
std::map<int, uint64_t> starts_on_axis(const recording::Recording& recording, const std::vector<int>& ranks,
                                       const MatchedMessages& messages);

}  // namespace mpirr::analysis
