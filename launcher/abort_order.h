// Hydra's mpiexec returns the moment that it gets an abort, while the other ranks' keepers would still be writing, and
// `rm -rf` of the recording would fail. So in a job on one node, the aborting rank's keeper has them close first.
#pragma once

#include "launcher/plan.h"

namespace mpirr::launcher {

// Real-time signals, to the other ranks' fronts, which pass them to their keepers.
inline constexpr int kAbortAheadSignal = 59;  // Leave the job's ending to the sender.
inline constexpr int kCloseNowSignal = 60;    // End the rank, as the launcher is about to.

// Before the aborting rank is killed, at which its peers may fail too.
void announce_abort(const Plan& plan);

// Once its recording is closed. The wait has a limit.
void close_peers(const Plan& plan);

// For a keeper that has heard the announcement, and has closed: its exit would decide the job's status.
// Returns whether the launcher has ended the front in time.
bool await_abort(int from_front);

}  // namespace mpirr::launcher
