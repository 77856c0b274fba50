// The copies of one rank: which is the nearest to a position, when another is worth its cost, and which to drop.
#pragma once

#include "debugger/travel/trap_runner.h"

namespace mpirr::debugger {

class Checkpoints {
 public:
  using Duration = Clock::duration;

  explicit Checkpoints(TrapRunner& runner) : runner_(runner) {}

  // The latest that is known to be before `to`, and not at it.
  std::optional<Position> last_before(const Position& to) const;
  // Whether the rank, which stands at `here`, is before `to` and as near to it as any checkpoint.
  bool is_nearest(const Position& here, const Position& to) const;
  // Puts the rank at the nearest that is still good. If there is none, it starts again, and the result is nothing.
  std::optional<Position> restore_for(const Position& to);

  void note_running(Duration spent);
  // How much longer the rank should run before its next MPI call gets one.
  Duration time_until_due() const;
  // Whether the way to the present was slow enough for one here.
  bool is_worth_taking() const;
  // Of the rank as it stands. The machine may fail to.
  void take(const Position& here);

 private:
  struct Checkpoint {
    Position position;
    uint64_t call = 0;  // The latest that had begun.
    ThreadId thread = kAnyThread;
    Duration age{};  // Roughly how long it takes to get there from the start.
    std::unique_ptr<Snapshot> snapshot;
  };

  const Checkpoint* best_for(const Position& to, bool may_be_there) const;
  void note_failed_copy(Duration spent);
  void thin_out();

  TrapRunner& runner_;
  std::vector<Checkpoint> all_;  // By age.
  Duration age_{};               // Of the present.
  Duration unsaved_{};           // Of running, since the last checkpoint.
  Duration copy_time_{};
  int failed_copies_ = 0;
  Duration failing_time_{};  // Spent on the latest of those.
};

}  // namespace mpirr::debugger
