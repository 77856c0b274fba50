// A program may take away its own access to pages of a shared window, with mprotect, while peers go on writing to them.
// These reach such pages too, and return false if the kernel refuses that.
#pragma once

#include <cstddef>

#include "journal/mpi/objects/regions.h"

namespace mpirr::journal::mpi {

bool read_protected(Bytes memory, std::byte* copy);
bool can_read_protected(Bytes memory);
bool write_protected(std::byte* memory, Bytes contents);

}  // namespace mpirr::journal::mpi
