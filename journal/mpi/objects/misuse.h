#pragma once

// What `check` needs and only the rank can see: its buffers, and the handles of calls that leave no record.
// All of this needs the state's lock, and does nothing in a replay.

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Before the library's function.
void note_details(Operation& op);

// A send buffer must stay as it is until its request has been completed.
void watch_send(Operation& op, Request& request);
void check_send(Request& request);
// The same for a request that the library has finished at once, whose handle tells it from no other.
void watch_quick_send(Request& request);
// After a call that was given handles which the journal does not know.
void note_quick_ends(Operation& op);

// Those that are never freed are reported when MPI ends.
enum class Handle : uint8_t { kDatatype, kGroup };
void note_made(Handle kind, HandleKey key, const void* site);
void note_freed(Handle kind, HandleKey key);

}  // namespace mpirr::journal::mpi
