// The process that the launcher started. It stands in for the rank: it takes its signals, and ends as it did.
#pragma once

#include <sys/types.h>

#include "base/ending.h"

namespace mpirr::launcher {

// Writes each signal's number, as one byte, to `to_keeper`, until the keeper ends. All signals must be blocked,
// and the caller must adopt orphans.
// `launcher` is the parent, whose death counts as a kill, or 0.
Ending run_front(pid_t keeper, int to_keeper, pid_t launcher);

}  // namespace mpirr::launcher
