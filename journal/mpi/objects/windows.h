// What one-sided communication gives a rank: the data that it fetches, and what peers write to its windows.
//
// No call announces the latter. So at calls that synchronise, the blocks of a window that have changed are journalled.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// While recording, before the call. The program may have changed a block that a peer then changes back.
void note_changed_windows(Operation& op);
// After the call.
void exchange_windows(Operation& op);

// Leaves the call's output to a later call on its window or file. Returns the fetch's ordinal.
uint64_t begin_fetch(Operation& op);
// Carries the data of a fetch, unless an earlier call has.
void end_fetch(Operation& op, Context& context, uint64_t ordinal);

}  // namespace mpirr::journal::mpi
