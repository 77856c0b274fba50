// What a call that fails leaves in its outputs. MPI does not say, and programs that check errors go on to use them.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Whether the error comes with the results of a call that succeeds.
bool took_effect(int error);

// For any call that returned an error, after those results.
void exchange_failure(Operation& op);

// The library looked at the arguments and did nothing. They may describe memory that is not the buffer.
bool was_refused(int error);

}  // namespace mpirr::journal::mpi
