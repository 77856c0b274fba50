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

// Runs `make`, whose errors on `comm` are not the program's.
template <typename Make>
int returning_errors(MPI_Comm comm, Make make) {
  const std::lock_guard lock(state().mutex);
  MPI_Errhandler programs = MPI_ERRHANDLER_NULL;
  PMPI_Comm_get_errhandler(comm, &programs);
  PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  const int error = make(comm);
  PMPI_Comm_set_errhandler(comm, programs);
  PMPI_Errhandler_free(&programs);
  return error;
}

// Registers MPI_COMM_WORLD and MPI_COMM_SELF.
void add_predefined_contexts(Operation& op);

// Registers a duplicate, window or file that has the members of the call's communicator.
Context& add_context_like_parent(Operation& op, Context::Kind kind, HandleKey handle);

}  // namespace mpirr::journal::mpi
