// What a rank's recording holds and how far it will replay, as far as can be told without reading through it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recording/shared_memory.h"

namespace mpirr::replay {

struct Prospects {
  uint64_t bytes = 0;                // Without the files that it shares with other ranks or the system.
  std::vector<std::string> engines;  // "rr" and "calls", and "startup" if there is a PMI exchange to serve.
  std::vector<std::string> shared_memory;
  std::vector<std::string> notes;
};

Prospects prospects_of(const recording::RecordedRank& rank, recording::SharedMemoryIndex& shared_memory);

}  // namespace mpirr::replay
