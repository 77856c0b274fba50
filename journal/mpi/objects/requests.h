// Keeps track of requests. What one receives is journalled at the call that first finds it complete.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Hands the call's transfer over to the request that is its last argument.
void make_request(Operation& op);

// Libraries give one handle to all the operations that they finish at once, so a wait cannot tell those apart. They
// count as complete from the start. Such a handle is known by its value, or else learnt when it is given out twice:
// then `twin` is the request that had it first.
bool is_shared(MPI_Request handle, Request*& twin);
struct Peek {
  bool is_complete = false;
  bool has_failed = false;
  MPI_Status status{};
};
// Asks about a request that is not persistent, and leaves it as it is. Its error, if any, is kept for the program's own
// call. `comm` is its communicator, if that is known. Needs no lock.
Peek peek_at(MPI_Request request, MPI_Comm comm = MPI_COMM_NULL);

Request* request_with_id(RequestId id);  // Null if the program has none.

bool receives_data(const Request& request);

// Carries what the request received, and notes its completion.
void finish(Operation& op, Request& request, const MPI_Status& status);
// The same after an error, when no status says what it received.
void finish_failed(Operation& op, Request& request);

// Makes the program's handle at this position null. The request is the caller's to forget.
Request& take_from_program(Operation& op, size_t position);
void forget(Request& request);

// In a replay, ends a request of which the journal knows nothing: one that was complete from the start, or a
// generalised one, whose callbacks the library runs in `end`.
void free_foreign(Operation& op, size_t position, int (*end)(MPI_Request*));

// The call is over.
void release_requests(Operation& op);

}  // namespace mpirr::journal::mpi
