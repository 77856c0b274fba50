// What the user asked of `mpirr record`.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "format/chaos.h"
#include "recording/manifest.h"

namespace mpirr::launcher {

struct RecordRequest {
  // The rank that says what concerns the whole job.
  int speaker() const { return ranks ? ranks->front() : 0; }
  bool rules_out_rr() const { return engine && engine != recording::Engine::Rr; }
  bool keeps_data() const { return engine != recording::Engine::Order; }

  std::vector<std::string> command;
  std::optional<fs::path> output;
  std::optional<recording::Engine> engine;  // If named, it is used or refused.
  std::optional<std::vector<int>> ranks;    // Sorted.
  std::optional<std::chrono::milliseconds> timeout;
  std::optional<uint64_t> max_size;  // For each rank.
  std::optional<format::Chaos> chaos;
  bool has_seed = true;  // If not, it comes from the job's id.
  bool records_cycles = true;
  bool fixes_addresses = true;
};

}  // namespace mpirr::launcher
