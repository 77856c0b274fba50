// What to tell a user who needs data that a rank's journal does not hold: the rerun that records it, or why none can.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "recording/recording.h"

namespace mpirr::recording {

// The first call whose data the rank's journal lacks, if it lacks any.
std::optional<uint64_t> dataless_from(const RecordedRank& rank);

// "mpirun -np 4 mpirr rerun rec", for a job that `launcher` started with `protocol`; see RankStart.
std::string rerun_command(std::string_view launcher, std::string_view protocol, int size, const fs::path& job_name);

struct FullRerun {
  std::string command;  // "mpirun -np 4 mpirr rerun rec --ranks 2 -o rec-full"
  std::string result;   // "rec-full", quoted for a shell. Nothing has that name yet.
};

// The rerun that records `ranks`, which are sorted, with their data. `start` is of any rank of the job.
FullRerun full_rerun(const RankStart& start, const fs::path& job_name, const std::vector<int>& ranks);

// Why this rank cannot be rerun to its end, and the remedy.
std::optional<std::string> obstacle_in(const RecordedRank& rank);

// Why the job that `rank` belongs to cannot be rerun to its end, and the remedy. It opens every rank.
std::optional<std::string> rerun_obstacle(const RecordedRank& rank);

}  // namespace mpirr::recording
