// Answers that the journal gives in place of the library.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// MPI_INFO_ENV describes the launch, so a replay reads a copy of the recorded one.
void exchange_environment_info(Operation& op);

}  // namespace mpirr::journal::mpi
