// Keeps track of communicators, windows and files.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Registers MPI_COMM_WORLD and MPI_COMM_SELF.
void add_predefined_contexts(Operation& op);

// Registers a duplicate, window or file that has the members of the call's communicator.
Context& add_context_like_parent(Operation& op, Context::Kind kind, HandleKey handle);

}  // namespace mpirr::journal::mpi
