// Memory that the MPI library allocates for the program. In a replay it is ours, so that it can lie where it did, and
// private, so that a debugger's checkpoints copy it. All of this needs the state's lock.
#pragma once

#include <cstddef>

namespace mpirr::journal::mpi {

// Cleared, and at its recorded address if possible. Null if there is not enough. `size` is not 0.
std::byte* replay_memory(void* recorded, size_t size);
// False if it is not ours.
bool free_replay_memory(void* memory);

}  // namespace mpirr::journal::mpi
