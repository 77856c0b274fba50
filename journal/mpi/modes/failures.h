// What a call that fails leaves in its outputs. MPI does not say, and programs that check errors go on to use them.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Whether the error comes with the results of a call that succeeds.
bool took_effect(int error);

// For any call that returned an error, after those results.
void exchange_failure(Operation& op);

}  // namespace mpirr::journal::mpi
