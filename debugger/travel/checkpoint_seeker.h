// Takes a rank to any position, from the nearest checkpoint before it, and lays checkpoints on the way.
#pragma once

#include <functional>

#include "debugger/travel/trap_runner.h"

namespace mpirr::debugger {

// What to count on the way to a position.
struct Lookout {
  Tallies tallies;
  // Called when one of them fires, and may change them.
  std::function<void(bool has_arrived)> on_fired;
};

// A long count stops now and then for a checkpoint, so that the way to its last hits is short. This is the next
// Tally::quiet for one that has come so far.
inline uint64_t next_rest_in_count(uint64_t hits) { return hits + std::max<uint64_t>(8192, hits / 16); }

// Functions that run the rank throw if the user interrupts, except run().
class CheckpointSeeker {
 public:
  explicit CheckpointSeeker(TrapRunner& runner);

  const Position& start() const { return start_; }

  void go(const Position& to);
  // The latest checkpoint that is known to be before a position other than the start.
  Position checkpoint_before(const Position& position) const;
  // From the present, which go() has reached and which is not after `to`.
  void follow(const Position& to, Lookout& lookout);

  // For a Lookout: the position being followed, named by way of `present`.
  Position way_on_from(const Position& present) const;

  // As TrapRunner::run. The present is unknown until arrive().
  const Stop& run(Tallies& tallies);
  // The same, and throws unless a tally fires.
  void run_to_hit(Tallies& tallies);
  // Says where the rank is, and takes a checkpoint if it was slow to get there.
  void arrive(const std::optional<Position>& position);

  // No checkpoint is taken of this copy of the rank, which gdb has changed.
  void spoil();

 private:
  using Duration = Clock::duration;

  struct Checkpoint {
    Position position;
    uint64_t call = 0;  // The latest that had begun.
    ThreadId thread = kAnyThread;
    Duration age{};  // Roughly how long it takes to get there from the start.
    std::unique_ptr<Snapshot> snapshot;
  };

  const Checkpoint* best_for(const Position& to, bool may_be_there) const;
  void start_from_checkpoint(const Position& to);
  void reach_call(const Position& to, Lookout& lookout);
  bool reach(const Leg& leg, Lookout& lookout, const std::function<bool()>& is_last);
  bool can_copy();
  void take_checkpoint(const Position& position);
  void note_failed_copy(Duration spent);
  void thin_out();

  TrapRunner& runner_;
  Position start_;
  bool libraries_have_threads_;
  std::optional<Position> here_;
  Position followed_;
  std::optional<std::vector<Leg>> legs_left_;  // Of that, once its call has begun.
  std::vector<Checkpoint> checkpoints_;        // By age.
  Duration age_{};
  Duration unsaved_{};  // Of running, since the last checkpoint.
  Duration copy_time_{};
  int failed_copies_ = 0;
  Duration failing_time_{};  // Spent on the latest of those.
  bool is_spoiled_ = false;
};

}  // namespace mpirr::debugger
