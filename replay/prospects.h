// What a rank's recording holds and how far it will replay, as far as can be told without reading through it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recording/shared_memory.h"
#include "recording/way_to_data.h"

namespace mpirr::replay {

struct Prospects {
  uint64_t bytes = 0;                // Without the files that it shares with other ranks or the system.
  std::vector<std::string> engines;  // "rr" and "calls", and "startup" if there is a PMI exchange to serve.
  std::vector<std::string> shared_memory;
  std::vector<std::string> notes;
  std::optional<uint64_t> dataless_from;
};

Prospects prospects_of(const recording::RecordedRank& rank, recording::SharedMemoryIndex& shared_memory);

// Why a replay from the journal would not reach the rank's end, if it would not.
std::optional<std::string> calls_obstacle(const recording::RecordedRank& rank);

// "rank 2 has no data, as the order engine recorded it", for a rank that lacks some.
std::string describe_missing_data(const recording::RecordedRank& rank);

// Why no rerun would give a recording in which the rank replays to its end, if none would.
std::optional<std::string> obstacle_to_data(const recording::RecordedRank& rank);

// The rerun that records the rank and the sorted `others` with their data, or why there is none.
std::string way_to_missing_data(const recording::RecordedRank& rank, std::vector<int> others = {});
// That the rank lacks data, and then the same.
std::string explain_missing_data(const recording::RecordedRank& rank, std::vector<int> others = {},
                                 std::string_view rerun_flags = "");

// "; try --engine calls", or why that would not do either.
std::string suggest_calls(const recording::RecordedRank& rank);

// The signal from outside that the rank did not survive, though it had a handler or looked like a crash; or 0.
// The journal is exact up to there.
int final_outside_signal(const recording::RecordedRank& rank);

struct WayToEnd {
  std::string flags;                          // For `replay` and `debug`, with a space before them.
  std::optional<std::string> obstacle;        // If no engine gets there.
  std::optional<recording::FullRerun> rerun;  // If that must come first.
};

// How a replay on this machine reaches the rank's end.
WayToEnd way_to_end(const recording::RecordedRank& rank);

}  // namespace mpirr::replay
