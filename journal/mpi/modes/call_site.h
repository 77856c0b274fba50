// Where in the program an MPI call was made.
#pragma once

#include "journal/mpi/entry.h"

namespace mpirr::journal::mpi {

// The entry's return address, or, if that is in the library's Fortran or C++ layer, the one that leads out of it.
const void* program_site(const Entry& entry);

}  // namespace mpirr::journal::mpi
