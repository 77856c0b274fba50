// The program's attribute callbacks and error handlers, which run inside MPI calls and may make calls of their own.
#pragma once

#include "format/call_record.h"

namespace mpirr::journal::mpi {

// In a replay, without the state's lock. kNoCommunicator stands for MPI_FILE_NULL.
void run_error_handler(format::CommunicatorId id, int code);

}  // namespace mpirr::journal::mpi
