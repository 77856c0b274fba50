// Regions in a GPU's memory are read and written by way of the host's.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "journal/mpi/objects/regions.h"

namespace mpirr::journal::mpi {

inline constexpr std::string_view kUncopiedBuffer = "a buffer in device memory that could not be copied";

class HostCopy {
 public:
  // Nothing if the runtime fails, or the datatype's gaps are too wide to be copied along.
  static std::optional<HostCopy> of(const Region& on_device);

  // As fill(). The gaps are left alone, as a kernel may be writing there.
  [[nodiscard]] static bool fill_device(const Region& on_device, Bytes bytes);

  [[nodiscard]] Region region();

 private:
  static std::optional<HostCopy> blank(const Region& on_device);

  Region original_;
  std::byte* start_ = nullptr;  // On the device.
  std::vector<std::byte> bytes_;
};

}  // namespace mpirr::journal::mpi
