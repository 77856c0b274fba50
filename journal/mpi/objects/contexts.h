// Keeps track of communicators, windows and files.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// What a function of the library's, such as PMPI_Comm_size, says of an object. 0 if it fails.
template <typename Handle>
int number_of(int (*ask)(Handle, int*), Handle handle) {
  int number = 0;
  ask(handle, &number);
  return number;
}

// Registers MPI_COMM_WORLD and MPI_COMM_SELF.
void add_predefined_contexts(Operation& op);

// Registers a duplicate, window or file that has the members of the call's communicator.
Context& add_context_like_parent(Operation& op, Context::Kind kind, HandleKey handle);

}  // namespace mpirr::journal::mpi
