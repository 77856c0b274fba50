// Lists of shared mappings, from the three places that know of them.
#pragma once

#include <string_view>
#include <vector>

#include "recording/manifest.h"

namespace mpirr::launcher {

using SharedMappings = std::vector<recording::SharedMapping>;

// From the text of /proc/PID/maps.
SharedMappings parse_proc_maps(std::string_view maps);

// From the text in which the journal lists the program's own mappings, as against the MPI library's.
SharedMappings parse_journal_mappings(std::string_view list);

// All that a closed trace has seen, however short-lived.
SharedMappings read_trace_mappings(const fs::path& trace);

// Hardware that writes to a process's memory by itself: RDMA adapters and GPUs.
bool is_device(std::string_view path);

}  // namespace mpirr::launcher
