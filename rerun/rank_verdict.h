// Whether one rank of a rerun was true to its recording, and if not, the likely reason.
#pragma once

#include <optional>

#include "rerun/board.h"
#include "rerun/live_rank.h"

namespace mpirr::rerun {

struct RankOutcome {
  replay::CallsOutcome calls;
  int64_t time_ns = 0;           // When its keeper learnt that it was ending.
  bool was_halted = false;       // By its keeper or the launcher.
  bool was_interrupted = false;  // By the launcher.
  bool is_at_end = false;        // It was halted where its recording ends.
  bool is_in_tail = false;       // But was still computing.
  std::optional<DueCall> stuck;  // If the job was halted for its sake.
  Clock::duration stood_still{};
};

// Fills in the last part of the note. Returns the ending that the launcher is to see, if that is the rank's to decide.
Ending judge_rank(LiveRank& rank, const RankOutcome& outcome, Note& note);

}  // namespace mpirr::rerun
