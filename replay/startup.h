// `replay --startup`: the real MPI library starts up against the recorded PMI exchange, with the proxy as its process
// manager. It runs until it needs a peer; where MPI_Init returns without one, the journal carries the rank on.
#pragma once

#include "recording/recording.h"
#include "replay/request.h"

namespace mpirr::replay {

// Returns the status to exit with.
int replay_startup(const recording::RecordedRank& rank, const ReplayRequest& request);

}  // namespace mpirr::replay
