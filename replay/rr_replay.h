// Replays a rank from its rr trace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "recording/recording.h"

namespace mpirr::replay {

// Why the rank has no trace that rr could replay on this machine, if so: "rr was lost to SIGKILL".
std::optional<std::string> rr_obstacle(const recording::RecordedRank& rank);

// `rr replay FLAGS TRACE`, for a rank without an obstacle. Throws if a file that the trace needs has changed.
Launch prepare_rr_replay(const recording::RecordedRank& rank, const std::vector<std::string>& flags);

// Whether the rank did more than its trace can replay.
bool is_cut_short(const recording::RecordedRank& rank);

// Why the trace ends before the rank did, if it does.
std::optional<std::string> describe_early_end(const recording::RecordedRank& rank);

// Returns the rank's recorded status. Throws if the replay differs, or cannot reach the rank's end.
int replay_with_rr(const recording::RecordedRank& rank);

}  // namespace mpirr::replay
