// Reads a rank's whole journal before a rerun, in time that is linear and memory that is flat.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "format/journal_reader.h"

namespace mpirr::rerun {

// What the rank did that a rerun has to refuse, or may not repeat. A number is that of the first such call, or 0.
struct Habits {
  std::string joins_other_job;      // The function, such as "MPI_Comm_spawn". No rerun can be made.
  uint64_t shares_window = 0;       // With other ranks of its node. They must share one again.
  uint64_t accesses_passively = 0;  // It locks a window: small fetches are repeated, but not the order of large ones.
  uint64_t calls_in_threads = 0;    // Several threads call MPI.
};

// Writes the plan (format/rerun_plan.h) to `path`. Throws mpirr::Error if the journal is damaged.
Habits make_plan(const format::JournalReader& journal, const fs::path& path);

}  // namespace mpirr::rerun
