// The ranks of one debugging session, and the commands that gdb passes on as `monitor`.
#pragma once

#include <list>

#include "debugger/debugged_rank.h"

namespace mpirr::debugger {

class Session {
 public:
  Session(const recording::Recording& recording, const recording::RecordedRank& first,
          const replay::ReplayRequest& request, Console& console);

  DebuggedRank& rank() { return ranks_.front(); }

  // Returns what to print. gdb notices a move only when it resumes the rank, so `goto`, `rank` and `sender` plan one,
  // and `cancel` is for when gdb then fails to resume.
  std::string command(std::string_view line);

  bool has_planned_move() const { return planned_.has_value(); }
  MoveResult make_planned_move();

 private:
  struct Move {
    int rank;
    Destination destination;
  };

  std::optional<std::string> lack_of_data(const Move& move);
  void plan(const Move& move);

  const recording::Recording& recording_;
  replay::ReplayRequest request_;
  fs::path replaced_;  // The program that --exe stands for. Other ranks may have run another.
  Console& console_;
  std::list<DebuggedRank> ranks_;  // The most recently used is first.
  std::optional<Move> planned_;
};

}  // namespace mpirr::debugger
