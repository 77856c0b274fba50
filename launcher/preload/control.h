// What the launcher tells the library that it preloads into every rank of an isolated job.
#pragma once

namespace mpirr::launcher {

inline constexpr const char* kIsolationLibraryName = "libmpirr_isolation.so";

// Set if the node has more ranks than CPUs.
inline constexpr const char* kCrowdedVariable = "MPIRR_CROWDED";

}  // namespace mpirr::launcher
