// Replays one rank with the engine that fits.
#pragma once

#include "recording/recording.h"
#include "replay/request.h"

namespace mpirr::replay {

// Why the rank is replayed from its journal when no engine is named, if it is.
std::optional<std::string> reason_against_rr(const recording::RecordedRank& rank);

// Throws, with the way to get it, if the rank has no data at all and the request needs some.
void require_data(const recording::RecordedRank& rank, const ReplayRequest& request);

// Says so if a replay with this engine will stop where the rank's data ends.
void warn_of_missing_data(const recording::RecordedRank& rank, recording::Engine engine);

// The named engine, or a refusal. With none named, rr if the rank has a usable trace; it says so if it falls back.
recording::Engine choose_engine(const recording::RecordedRank& rank, const ReplayRequest& request);

// Returns the status to exit with. Throws on a divergence.
int replay_rank(const recording::RecordedRank& rank, const ReplayRequest& request);

}  // namespace mpirr::replay
