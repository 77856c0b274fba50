// Replays ranks side by side, only to see whether they do as recorded.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "recording/recording.h"
#include "replay/request.h"

namespace mpirr::replay {

struct Verdict {
  int rank = 0;
  bool matches = false;
  std::string text;  // The engine and the ending, or else the cause.
};

// Calls `report` as each rank finishes, and says now and then which are still running.
void verify_ranks(const recording::Recording& recording, const std::vector<int>& ranks, const ReplayRequest& request,
                  size_t parallel, const std::function<void(const Verdict&)>& report);

}  // namespace mpirr::replay
