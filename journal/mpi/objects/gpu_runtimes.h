// Reaching a GPU's memory through whichever of CUDA's driver and HIP the process has loaded. All of this needs the
// state's lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "journal/core/gpu_drivers.h"

namespace mpirr::journal::mpi {

enum class Memory : uint8_t {
  kHost,
  kCuda,  // These two include managed memory.
  kHip,
  kOtherDevice,  // The CPU cannot read it, and the process has a driver that we cannot ask.
};

Memory ask_gpu_runtimes(const void* address);

inline Memory memory_at(const void* address) {
  return loaded_gpu_drivers.load(std::memory_order_relaxed) == nullptr ? Memory::kHost : ask_gpu_runtimes(address);
}

struct Copy {
  std::byte* to;
  const std::byte* from;
  size_t size;
};

// Each copy has one end in the allocation at `device_address`. They run on a stream of their own, which neither waits
// for the program's kernels nor holds them up. False if the runtime fails, as it does once a kernel has faulted.
bool copy_with_gpu(Memory memory, const void* device_address, std::span<const Copy> copies);

}  // namespace mpirr::journal::mpi
