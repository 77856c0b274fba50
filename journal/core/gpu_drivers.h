// The libraries by which a process reaches its GPUs. They run anew in a replay, and poll, read files and start threads
// as they see fit, so what they ask of libc is no more the program's than what the MPI library asks.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "journal/core/export.h"

namespace mpirr::journal {

struct GpuDriver {
  std::string path;
  uintptr_t begin = 0;
  uintptr_t end = 0;

  bool operator==(const GpuDriver&) const = default;
};
using GpuDrivers = std::vector<GpuDriver>;

// Those that are loaded, or null. A list is never changed or freed.
MPIRR_API extern constinit std::atomic<const GpuDrivers*> loaded_gpu_drivers;

bool is_gpu_driver(std::string_view path);
void publish_gpu_drivers(const GpuDrivers& drivers);

inline bool is_in_gpu_driver(uintptr_t address) {
  const GpuDrivers* drivers = loaded_gpu_drivers.load(std::memory_order_acquire);
  if (drivers == nullptr) [[likely]]
    return false;
  for (const GpuDriver& driver : *drivers) {
    if (address >= driver.begin && address < driver.end) return true;
  }
  return false;
}

}  // namespace mpirr::journal
