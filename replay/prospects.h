// What a rank's recording holds and how far it will replay, as far as can be told without reading through it.
#pragma once

#include <cstdint>
#include <optional>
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

// Why a replay from the journal would not reach the rank's end, if it would not.
std::optional<std::string> calls_obstacle(const recording::RecordedRank& rank);

// "; try --engine calls", or why that would not do either.
std::string suggest_calls(const recording::RecordedRank& rank);

// The signal from outside that the rank did not survive, though it had a handler or looked like a crash; or 0.
// The journal is exact up to there.
int final_outside_signal(const recording::RecordedRank& rank);

struct WayToEnd {
  std::string flags;                    // For `replay` and `debug`, with a space before them.
  std::optional<std::string> obstacle;  // If no engine gets there.
};

// How a replay on this machine reaches the rank's end.
WayToEnd way_to_end(const recording::RecordedRank& rank);

}  // namespace mpirr::replay
