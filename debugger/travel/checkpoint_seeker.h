// Takes a rank to any position, from the nearest checkpoint before it, and lays checkpoints on the way.
//
// The machine's rank is in one of three states:
//   placed    at a known position, after go(), follow() or place(). go() runs on from there if nothing is nearer.
//   adrift    somewhere on the recorded run, after run(). go() restores a checkpoint; place() places it again.
//   spoiled   perhaps off the recorded run, after spoil(). It is never copied or placed; go() restores a checkpoint.
#pragma once

#include <functional>

#include "debugger/travel/checkpoints.h"

namespace mpirr::debugger {

// What to count on the way to a position.
struct TrapsOnWay {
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
  Position checkpoint_before(const Position& position) const {
    return checkpoints_.last_before(position).value_or(start_);
  }
  // From the present, which go() has reached and which is not after `to`.
  void follow(const Position& to, TrapsOnWay& on_way);

  // For a TrapsOnWay: the position being followed, named by way of `present`.
  Position way_on_from(const Position& present) const;

  // As TrapRunner::run. The present is unknown until place().
  const Stop& run(Tallies& tallies);
  // The same, and throws unless a tally fires.
  void run_to_hit(Tallies& tallies);
  // Says where the rank is, and takes a checkpoint if it was slow to get there.
  void place(const std::optional<Position>& position);

  // After gdb has changed the rank, or a move has failed.
  void spoil();

 private:
  void reach_call(const Position& to, TrapsOnWay& on_way);
  bool reach(const Leg& leg, TrapsOnWay& on_way, const std::function<bool()>& is_last);
  bool can_copy();
  void take_checkpoint(const Position& position);

  TrapRunner& runner_;
  Checkpoints checkpoints_;
  Position start_;
  bool libraries_have_threads_;
  std::optional<Position> here_;  // Only while placed.
  bool is_spoiled_ = false;
  Position followed_;                          // For way_on_from(): the goal of follow(),
  std::optional<std::vector<Leg>> legs_left_;  // and what is left of its legs once its call has begun.
};

}  // namespace mpirr::debugger
