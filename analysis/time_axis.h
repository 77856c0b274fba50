// Puts the calls of all ranks on one axis of time, which starts at 0, although the clocks of hosts differ.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/messages.h"
#include "recording/recording.h"

namespace mpirr::analysis {

class TimeAxis {
 public:
  TimeAxis(const recording::Recording& recording, const std::vector<int>& ranks, const MatchedMessages& messages);

  // What to add to the times of the calls of a rank that has a journal.
  [[nodiscard]] uint64_t start_of(int rank) const { return static_cast<uint64_t>(clocks_.at(rank).start_ns); }

 private:
  struct Clock {
    size_t host;
    int64_t start_ns;
  };

  [[nodiscard]] std::vector<int64_t> host_delays(size_t hosts, const MatchedMessages& messages) const;

  std::map<int, Clock> clocks_;
};

}  // namespace mpirr::analysis
