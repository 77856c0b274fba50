// The numbers and signatures are those of CUDA 11's cuda.h, and of ROCm 5's hip_runtime_api.h and hsa_ext_amd.h. Every
// function returns 0 for success.
#include "journal/mpi/objects/gpu_runtimes.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "journal/core/probe.h"
#include "journal/core/runtime.h"

namespace mpirr::journal::mpi {
namespace {

constexpr unsigned kNonBlockingStream = 1;

struct RuntimeLibrary {
  // It stays loaded from then on.
  void open_if_named(const GpuDriver& driver, std::string_view name) {
    if (handle == nullptr && file_name(driver.path).starts_with(name)) {
      handle = dlopen(driver.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    }
  }

  template <typename... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    void* const function = dlsym(handle, name);
    return function != nullptr && reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  void* handle = nullptr;
};

struct HsaPointerInfo {
  uint32_t size = sizeof(HsaPointerInfo);  // The runtime fills in no more.
  uint32_t type = 0;
};

struct GpuRuntimes {
  const GpuDrivers* drivers = nullptr;
  RuntimeLibrary cuda;
  RuntimeLibrary hip;
  int (*cuda_attributes)(unsigned, const int*, void**, const void*) = nullptr;
  // HIP's own question would start the runtime, and leave an error for the program's hipGetLastError.
  int (*hsa_pointer_info)(const void*, HsaPointerInfo*, void*, void*, void*) = nullptr;
};

const GpuRuntimes& gpu_runtimes() {
  static constinit GpuRuntimes known;
  const GpuDrivers* const drivers = loaded_gpu_drivers;
  if (drivers == nullptr || std::exchange(known.drivers, drivers) == drivers) return known;
  for (const GpuDriver& driver : *drivers) {
    known.cuda.open_if_named(driver, "libcuda.so");
    known.hip.open_if_named(driver, "libamdhip64.so");
  }
  const auto find = []<typename Function>(const RuntimeLibrary& library, const char* name, Function& function) {
    if (library.handle != nullptr) function = reinterpret_cast<Function>(dlsym(library.handle, name));
  };
  find(known.cuda, "cuPointerGetAttributes", known.cuda_attributes);
  find(known.hip, "hsa_amd_pointer_info", known.hsa_pointer_info);
  return known;
}

struct CudaPointer {
  // It fails before cuInit, and gives zeros for memory that is not CUDA's.
  CudaPointer(const GpuRuntimes& runtimes, const void* address) {
    constexpr std::array kAttributes = {1, 2, 9};
    std::array<void*, kAttributes.size()> values = {&context, &memory_type, &ordinal};
    runtimes.cuda_attributes(kAttributes.size(), kAttributes.data(), values.data(), address);
  }

  static constexpr unsigned kDeviceMemory = 2;

  void* context = nullptr;
  unsigned memory_type = 0;
  int ordinal = 0;
};

bool is_hips(const GpuRuntimes& runtimes, const void* address) {
  constexpr uint32_t kAllocated = 1;
  constexpr uint32_t kImported = 4;
  constexpr uint32_t kMapped = 6;
  HsaPointerInfo info;
  runtimes.hsa_pointer_info(address, &info, nullptr, nullptr, nullptr);
  return info.type == kAllocated || info.type == kImported || info.type == kMapped;
}

// A stream cannot be kept, as the program may reset its device.
bool copy_in_context(const RuntimeLibrary& cuda, void* context, std::span<const Copy> copies) {
  if (!cuda.call("cuCtxPushCurrent_v2", context)) return false;
  void* stream = nullptr;
  const auto start = [&](const Copy& copy) {
    return cuda.call("cuMemcpyAsync", copy.to, copy.from, copy.size, stream);
  };
  bool is_done = cuda.call("cuStreamCreate", &stream, kNonBlockingStream);
  if (is_done) {
    is_done = std::ranges::all_of(copies, start);
    is_done &= cuda.call("cuStreamSynchronize", stream);
    cuda.call("cuStreamDestroy_v2", stream);
  }
  cuda.call("cuCtxPopCurrent_v2", &context);
  return is_done;
}

// The thread that calls MPI may have another context, or none.
bool copy_with_cuda(const RuntimeLibrary& cuda, CudaPointer pointer, std::span<const Copy> copies) {
  if (pointer.context != nullptr) return copy_in_context(cuda, pointer.context, copies);
  // Memory from a pool belongs to a device.
  int device = 0;
  if (!cuda.call("cuDeviceGet", &device, pointer.ordinal)) return false;
  if (!cuda.call("cuDevicePrimaryCtxRetain", &pointer.context, device)) return false;
  const bool is_done = copy_in_context(cuda, pointer.context, copies);
  cuda.call("cuDevicePrimaryCtxRelease_v2", device);
  return is_done;
}

bool copy_with_hip(const RuntimeLibrary& hip, std::span<const Copy> copies) {
  constexpr int kEitherDirection = 4;
  void* stream = nullptr;
  if (!hip.call("hipStreamCreateWithFlags", &stream, kNonBlockingStream)) return false;
  bool is_done = std::ranges::all_of(copies, [&](const Copy& copy) {
    return hip.call("hipMemcpyAsync", copy.to, copy.from, copy.size, kEitherDirection, stream);
  });
  is_done &= hip.call("hipStreamSynchronize", stream);
  hip.call("hipStreamDestroy", stream);
  return is_done;
}

}  // namespace

[[gnu::noinline]] Memory ask_gpu_runtimes(const void* address) {
  const Unnoticed unnoticed;
  const GpuRuntimes& runtimes = gpu_runtimes();
  if (runtimes.cuda_attributes != nullptr && CudaPointer(runtimes, address).memory_type == CudaPointer::kDeviceMemory) {
    return Memory::kCuda;
  }
  if (runtimes.hsa_pointer_info != nullptr && is_hips(runtimes, address)) return Memory::kHip;
  const bool has_asked = runtimes.cuda_attributes != nullptr || runtimes.hsa_pointer_info != nullptr;
  return has_asked || can_read(address) ? Memory::kHost : Memory::kOtherDevice;
}

bool copy_with_gpu(Memory memory, const void* device_address, std::span<const Copy> copies) {
  const Unnoticed unnoticed;
  const GpuRuntimes& runtimes = gpu_runtimes();
  if (memory == Memory::kCuda) return copy_with_cuda(runtimes.cuda, CudaPointer(runtimes, device_address), copies);
  return memory == Memory::kHip && copy_with_hip(runtimes.hip, copies);
}

}  // namespace mpirr::journal::mpi
