// What one-sided communication gives a rank: the data that it fetches, and what peers write to its windows.
//
// No call announces the latter. So at calls that synchronise, the blocks of a window that have changed are journalled.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

Context& add_window(Operation& op, MPI_Win made);
Exposure& add_exposure(Context& window, Exposure exposure);

// A peer may overwrite such data as soon as it has received it, which can be before the call returns.
bool sends_from_shared_window(const Operation& op);

// While recording, before the call. The program may have changed a block that a peer then changes back.
void note_changed_windows(Operation& op);
// After the call.
void exchange_windows(Operation& op);
// While recording, once the call has carried all that it received.
void note_deliveries(Operation& op);
void note_delivery(const Region& region);  // For what is not in the payload.
// Before a call of a rank whose journal keeps no more data, and which so tells its peers of no more writes. Needs no
// lock.
void abandon_shared_windows();

// Leaves the call's output to a later call on its window or file. Returns the fetch's ordinal.
uint64_t begin_fetch(Operation& op);
// Carries the data of a fetch, unless an earlier call has.
void end_fetch(Operation& op, Context& context, uint64_t ordinal);

}  // namespace mpirr::journal::mpi
