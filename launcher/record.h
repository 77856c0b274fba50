// Records one rank, in three processes:
//
//   launcher ── front ── keeper ── [rr ──] program
//
// The front is what the launcher sees and kills. The keeper, in a session of its own, outlives that kill, ends the
// program, and closes the recording.
#pragma once

#include "launcher/request.h"

namespace mpirr::launcher {

// Ends this process as the program ended. Returns only a failure's status, which has been reported.
int record(const RecordRequest& request);

}  // namespace mpirr::launcher
