// What the launcher tells the library that it preloads into every rank of an isolated job.
#pragma once

namespace mpirr::launcher {

inline constexpr const char* kIsolationLibraryName = "libmpirr_isolation.so";

// Set if the node has more ranks than CPUs.
inline constexpr const char* kCrowdedVariable = "MPIRR_CROWDED";

// See launcher/pmix_socket.h. The variable has the server's port.
inline constexpr const char* kPmixPortVariable = "MPIRR_PMIX_PORT";
inline constexpr int kPmixSocketNumber = 510;

}  // namespace mpirr::launcher
