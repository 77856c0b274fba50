// Replays ranks side by side, only to see whether they do as recorded.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "recording/recording.h"
#include "replay/request.h"

namespace mpirr::replay {

struct Verdict {
  enum class Kind : uint8_t {
    kSkipped,  // It has no data to replay with. Its files are sound.
    kMatches,  // Nothing that is compared differs.
    kDiffers,  // The same calls, standard output and ending, but other sent data, standard error or files.
    kFails,
  };

  int rank = 0;
  Kind kind = Kind::kFails;
  std::string text;    // All of it in words: the engine and the ending, or else the cause.
  std::string engine;  // Empty if none could be chosen.
  std::string reason;  // See Advice.
  uint64_t differences = 0;
  // Of the first of those.
  uint64_t call = 0;
  std::string function;  // Empty if it came after that call.
  std::string location;
  std::string difference;
  std::string ignored_edits;  // See describe_ignored_edits().
};

// Calls `report` as each rank finishes, and says now and then which are still running. A terminal also
// shows how far they have come: by their calls, or under rr by whole ranks.
void verify_ranks(const recording::Recording& recording, const std::vector<int>& ranks, const ReplayRequest& request,
                  size_t parallel, const std::function<void(const Verdict&)>& report);

}  // namespace mpirr::replay
