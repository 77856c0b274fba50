// Lists of a process's shared mappings.
#pragma once

#include <string_view>
#include <vector>

#include "recording/manifest.h"

namespace mpirr::recording {

using SharedMappings = std::vector<SharedMapping>;

// The same for one file, whichever list it comes from.
SharedMapping normalised(SharedMapping mapping);

SharedMappings shared_among(const std::vector<Mapping>& mappings);

// Those that the program itself has made, as against the MPI library. The journal lists them as they happen.
SharedMappings read_program_mappings(const fs::path& rank_directory);

// Hardware that writes to a process's memory by itself: RDMA adapters and GPUs.
bool is_device(std::string_view path);

}  // namespace mpirr::recording
