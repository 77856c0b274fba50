// A job's calls and messages in the Trace Event format, a JSON format that Perfetto opens.
#pragma once

#include <vector>

#include "recording/recording.h"

namespace mpirr::analysis {

struct TimelineTotals {
  uint64_t calls = 0;
  uint64_t messages = 0;
};

// Each rank is a process, each call a slice, and each message among `ranks` an arrow.
// Memory does not grow with their number. `output` is as OutputFile takes it.
TimelineTotals write_timeline(const recording::Recording& recording, const std::vector<int>& ranks,
                              const fs::path& output);

}  // namespace mpirr::analysis
