// The order of threads, where one thread's call stores what another thread reads: the changed blocks of a window, the
// data of a fetch, or that of a freed receive. Apart from this, the threads of a replay go at their own pace.
//
// While the rank has such memory, each call that may depend on it takes a turn, and turns are counted. One that stores
// waits in a replay for all earlier turns, and any other for the last that stored.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Whether there is memory that a call may fill for another thread.
inline bool needs_turns() { return !state().windows.empty() || !state().orphans.empty(); }

// While recording, once the call's results are known.
void take_turn(Operation& op);

// In a replay, around the handing out of results.
void await_turn(Operation& op);
void end_turn();

}  // namespace mpirr::journal::mpi
