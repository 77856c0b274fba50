// Which of libfabric's socket providers exists on this node. Builds differ: Intel MPI 2021's has no `sockets`, and
// some vendors' have no `tcp`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "launcher/libraries.h"

namespace mpirr::launcher {

inline constexpr const char* kFabricLibraryName = "libfabric.so.1";

struct Fabric {
  std::string provider = "tcp";
  std::vector<std::string> interfaces;  // Empty if libfabric was not asked, or offers no socket provider.
};

// Asks that copy of libfabric. Nothing if it cannot be loaded.
std::optional<Fabric> ask_fabric(const fs::path& library, Environment environment);

// Asks the copy that the rank will load, where that can be known.
Fabric choose_fabric(const LinkedLibraries& libraries, const Environment& environment);

}  // namespace mpirr::launcher
