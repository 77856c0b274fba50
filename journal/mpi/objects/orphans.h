// Receives that the program freed while they were in progress. Their data arrives unannounced, so the journal keeps
// the library's request, and asks about it after each later call that may have made progress.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Carries the data of those that have completed.
void exchange_orphans(Operation& op);

// Gives them all back to the library, for a journal that has ended. Takes the state's lock.
void free_orphans();

}  // namespace mpirr::journal::mpi
