#include "journal/core/gpu_drivers.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/interpose.h"
#include "base/text.h"
#include "journal/core/environment.h"
#include "journal/core/runtime.h"
#include "journal/settings.h"

namespace mpirr::journal {

constinit std::atomic<const GpuDrivers*> loaded_gpu_drivers = nullptr;

bool is_gpu_driver(std::string_view path) {
  constexpr std::array kNames = {"libcuda.so",   "libnvidia-",   "libamdhip64.so",  "libhsa-runtime64.so",
                                 "libhsakmt.so", "libamd_comgr", "libze_loader.so", "libze_intel_gpu"};
  return starts_with_any(file_name(path), kNames);
}

void publish_gpu_drivers(const GpuDrivers& drivers) {
  const GpuDrivers* before = loaded_gpu_drivers;
  if (before != nullptr && *before == drivers) return;
  loaded_gpu_drivers = drivers.empty() ? nullptr : new GpuDrivers(drivers);
}

// A rank that is replayed alone sees the recorded environment, but its driver has to choose among this machine's GPUs.
MPIRR_INTERPOSE(char*, getenv, (const char* name)) {
  const bool is_live = is_in_gpu_driver(reinterpret_cast<uintptr_t>(__builtin_return_address(0))) &&
                       std::ranges::count(kGpuChoices, name) > 0 && library_environment_at_start() != nullptr &&
                       !reruns();
  const size_t length = std::strlen(name);
  for (char** entry = is_live ? library_environment_at_start() : environ; entry != nullptr && *entry != nullptr;
       ++entry) {
    if (length > 0 && std::strncmp(*entry, name, length) == 0 && (*entry)[length] == '=') return *entry + length + 1;
  }
  return nullptr;
}

}  // namespace mpirr::journal
