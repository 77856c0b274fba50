#include "debugger/travel/checkpoint_seeker.h"

#include <algorithm>

#include "base/error.h"

namespace mpirr::debugger {
namespace {

// Whoever goes far into a loop will soon want the rounds just before, so a long leg has rests near its end.
Leg up_to_next_rest(Leg leg) {
  for (const uint64_t reserve : {4096, 8}) {
    if (leg.count > 8 * reserve) return {leg.trap, leg.count - reserve};
  }
  return leg;
}

}  // namespace

CheckpointSeeker::CheckpointSeeker(TrapRunner& runner)
    : runner_(runner),
      checkpoints_(runner),
      start_{runner.progress().call},
      libraries_have_threads_(runner.machine().threads().size() > 1),
      here_(start_) {
  take_checkpoint(start_);
}

void CheckpointSeeker::go(const Position& to) {
  if (!here_ || !checkpoints_.is_nearest(*here_, to)) {
    here_.reset();
    here_ = checkpoints_.restore_for(to).value_or(start_);
    is_spoiled_ = false;
  }
  TrapsOnWay none;
  follow(to, none);
}

void CheckpointSeeker::follow(const Position& to, TrapsOnWay& on_way) {
  followed_ = to;
  legs_left_.reset();
  if (!here_.value().leads_to(to)) reach_call(to, on_way);
  for (Position from = here_.value(); from != to; place(from)) {
    legs_left_ = from.legs_to(to);
    const Leg leg = up_to_next_rest(legs_left_->front());
    from = from.then(leg.trap, leg.count);
    if (!reach(leg, on_way, [&] { return from == to; })) {
      throw Error("the rank ended sooner when it ran again; mpirr goto N starts afresh");
    }
  }
}

Position CheckpointSeeker::way_on_from(const Position& present) const {
  if (!legs_left_) return followed_;
  Position way = present;
  for (const Leg& leg : *legs_left_) way = way.then(leg.trap, leg.count);
  return way;
}

void CheckpointSeeker::reach_call(const Position& to, TrapsOnWay& on_way) {
  const auto is_there = [&] { return runner_.progress().call == to.call; };
  while (!is_there()) {
    const uint64_t call = runner_.progress().call;
    if (call > to.call) throw Error("call {} was passed over, since other threads call MPI too", to.call);
    if (!reach({runner_.call_on_way(call, to.call), 1}, on_way, [&] { return to.legs.empty() && is_there(); })) {
      throw Error("the replay ends after call {}, before call {}", runner_.progress().call, to.call);
    }
  }
  place(Position{to.call});
}

// False if the rank ends first.
bool CheckpointSeeker::reach(const Leg& leg, TrapsOnWay& on_way, const std::function<bool()>& is_last) {
  for (Tally goal{leg.trap, leg.count - 1}; !goal.fired;) {
    on_way.tallies.push_back(goal);
    const Stop::Kind kind = run(on_way.tallies).kind;
    if (legs_left_) legs_left_->front().count -= on_way.tallies.back().hits - goal.hits;
    goal = on_way.tallies.back();
    on_way.tallies.pop_back();
    if (kind == Stop::Kind::Paused) throw Error("interrupted");
    if (kind == Stop::Kind::End) return goal.fired;
    if (any_fired(on_way.tallies)) on_way.on_fired(goal.fired && is_last());
  }
  return true;
}

// The rank pauses when a checkpoint is due, and then goes on with a watch on the start of its next call.
const Stop& CheckpointSeeker::run(Tallies& tallies) {
  here_.reset();
  const bool is_step =
      std::ranges::count(tallies, Trap::Kind::Step, [](const Tally& one) { return one.trap.kind; }) > 0;
  for (;;) {
    const bool lays_checkpoints =
        !is_step && runner_.has_calls() && debug_registers_for(tallies) < kDebugRegisters && can_copy();
    const Clock::duration time_left = checkpoints_.time_until_due();
    const bool is_due = lays_checkpoints && time_left.count() <= 0;
    const Clock::time_point started = runner_.console().now();
    if (is_due) tallies.push_back({runner_.next_call()});
    runner_.run(tallies, lays_checkpoints && !is_due ? Resume{.pause_at = started + time_left} : Resume{});
    checkpoints_.note_running(runner_.console().now() - started);
    if (is_due) {
      const uint64_t call = tallies.back().fired ? runner_.progress().call : 0;
      tallies.pop_back();
      if (call > 1) take_checkpoint({call});
    }
    const Stop::Kind kind = runner_.stop().kind;
    if (any_fired(tallies) || kind == Stop::Kind::End) return runner_.stop();
    if (kind == Stop::Kind::Paused && runner_.console().is_interrupted()) return runner_.stop();
  }
}

void CheckpointSeeker::run_to_hit(Tallies& tallies) {
  if (run(tallies).kind == Stop::Kind::Paused) throw Error("interrupted");
  if (!any_fired(tallies)) throw Error("the rank ended sooner when it ran again; mpirr goto N starts afresh");
}

void CheckpointSeeker::place(const std::optional<Position>& position) {
  here_ = is_spoiled_ ? std::nullopt : position;
  if (here_ && checkpoints_.is_worth_taking()) take_checkpoint(*here_);
}

void CheckpointSeeker::spoil() {
  is_spoiled_ = true;
  here_.reset();
}

// A fork has only the thread that made it.
bool CheckpointSeeker::can_copy() {
  if (is_spoiled_) return false;
  return runner_.machine().repeats_threads() || (!libraries_have_threads_ && runner_.progress().threads == 0);
}

void CheckpointSeeker::take_checkpoint(const Position& position) {
  if (!can_copy() || runner_.stop().kind != Stop::Kind::Trap) return;
  // Inside a call, the MPI library may need threads of its own.
  const bool is_safe = position.legs.empty() ||
                       (runner_.machine().repeats_threads() ? runner_.flow().at(runner_.registers().pc()).is_harmless
                                                            : runner_.progress().inside == 0);
  if (is_safe) checkpoints_.take(position);
}

}  // namespace mpirr::debugger
