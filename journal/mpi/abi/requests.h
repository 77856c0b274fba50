// Keeps track of requests. What one receives is journalled at the call that first finds it complete.
#pragma once

#include "journal/mpi/abi/operation.h"

namespace mpirr::journal::mpi {

// Hands the call's transfer over to the request that is its last argument.
void make_request(Operation& op);

// After an error while recording: forgets the requests that the library freed without completing them.
void notice_failed_requests(Operation& op);

// The call is over.
void release_requests(Operation& op);

}  // namespace mpirr::journal::mpi
