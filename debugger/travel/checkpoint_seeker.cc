#include "debugger/travel/checkpoint_seeker.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/procfs.h"

namespace mpirr::debugger {
namespace {

using namespace std::chrono_literals;

// A checkpoint is taken at the next MPI call after so much running, or at a known position after the lesser.
constexpr auto kCheckpointPeriod = 60ms;
constexpr auto kWorthACheckpoint = 15ms;
constexpr size_t kMostCheckpoints = 40;
// Calls in a row at which the rank could not be copied, before it is left to run for a while.
constexpr int kMostFailedCopies = 64;

bool is_before(const Position& position, uint64_t call_there, const Position& to) {
  return call_there < to.call || position.leads_to(to);
}

// Of two that are before `to`, the greater is the nearer.
auto nearness(const Position& position, uint64_t call_there, const Position& to, Clock::duration age) {
  const bool is_on_way = position.leads_to(to);
  const size_t legs = is_on_way ? position.legs.size() : 0;
  return std::tuple(is_on_way, is_on_way ? 0 : call_there, legs, legs > 0 ? position.legs.back().count : 0, age);
}

bool is_memory_short() {
  const auto kilobytes = [](const char* label) { return atoll(labelled_value("/proc/meminfo", label).c_str()); };
  return kilobytes("MemAvailable") < kilobytes("MemTotal") / 5;
}

}  // namespace

CheckpointSeeker::CheckpointSeeker(TrapRunner& runner)
    : runner_(runner),
      start_{runner.progress().call},
      libraries_have_threads_(runner.machine().threads().size() > 1),
      here_(start_) {
  take_checkpoint(start_);
}

const CheckpointSeeker::Checkpoint* CheckpointSeeker::best_for(const Position& to, bool may_be_there) const {
  const Checkpoint* best = nullptr;
  const auto rank = [&](const Checkpoint& one) { return nearness(one.position, one.call, to, one.age); };
  for (const Checkpoint& checkpoint : checkpoints_) {
    if (!is_before(checkpoint.position, checkpoint.call, to) || (checkpoint.position == to && !may_be_there)) continue;
    if (best == nullptr || rank(checkpoint) > rank(*best)) best = &checkpoint;
  }
  return best;
}

Position CheckpointSeeker::checkpoint_before(const Position& position) const {
  const Checkpoint* best = best_for(position, false);
  return best != nullptr ? best->position : start_;
}

void CheckpointSeeker::go(const Position& to) {
  const Checkpoint* best = best_for(to, true);
  const uint64_t call = here_ ? runner_.progress().call : 0;
  const bool can_go_on = here_ && is_before(*here_, call, to) &&
                         (best == nullptr || nearness(*here_, call, to, Duration::max()) >
                                                 nearness(best->position, best->call, to, best->age));
  if (!can_go_on) start_from_checkpoint(to);
  Lookout none;
  follow(to, none);
}

void CheckpointSeeker::start_from_checkpoint(const Position& to) {
  here_.reset();
  const Checkpoint* best = nullptr;
  while ((best = best_for(to, true)) != nullptr && !runner_.restore(*best->snapshot, best->thread)) {
    checkpoints_.erase(checkpoints_.begin() + (best - checkpoints_.data()));
  }
  if (best == nullptr) runner_.restart();
  here_ = best != nullptr ? best->position : start_;
  age_ = best != nullptr ? best->age : 0s;
  unsaved_ = {};
  is_spoiled_ = false;
}

void CheckpointSeeker::follow(const Position& to, Lookout& lookout) {
  followed_ = to;
  legs_left_.reset();
  if (!here_.value().leads_to(to)) reach_call(to, lookout);
  for (Position from = here_.value(); from != to; arrive(from)) {
    const size_t done = from.legs.size();
    const bool is_within_leg = done > 0 && from.legs.back() != to.legs[done - 1];
    Leg leg = to.legs[is_within_leg ? done - 1 : done];
    if (is_within_leg) leg.count -= from.legs.back().count;
    legs_left_.emplace(to.legs.begin() + static_cast<ptrdiff_t>(is_within_leg ? done - 1 : done), to.legs.end());
    legs_left_->front() = leg;
    // Whoever goes far into a loop will soon want the rounds just before.
    for (const uint64_t reserve : {4096, 8}) {
      if (leg.count <= 8 * reserve) continue;
      leg.count -= reserve;
      break;
    }
    from = from.then(leg.trap, leg.count);
    if (!reach(leg, lookout, [&] { return from == to; })) {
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

void CheckpointSeeker::reach_call(const Position& to, Lookout& lookout) {
  const auto is_there = [&] { return runner_.progress().call == to.call; };
  while (!is_there()) {
    const uint64_t call = runner_.progress().call;
    if (call > to.call) throw Error("call {} was passed over, since other threads call MPI too", to.call);
    if (!reach({runner_.call_on_way(call, to.call), 1}, lookout, [&] { return to.legs.empty() && is_there(); })) {
      throw Error("the replay ends after call {}, before call {}", runner_.progress().call, to.call);
    }
  }
  arrive(Position{to.call});
}

// False if the rank ends first.
bool CheckpointSeeker::reach(const Leg& leg, Lookout& lookout, const std::function<bool()>& is_last) {
  for (Tally goal{leg.trap, leg.count - 1}; !goal.fired;) {
    lookout.tallies.push_back(goal);
    const Stop::Kind kind = run(lookout.tallies).kind;
    if (legs_left_) legs_left_->front().count -= lookout.tallies.back().hits - goal.hits;
    goal = lookout.tallies.back();
    lookout.tallies.pop_back();
    if (kind == Stop::Kind::Paused) throw Error("interrupted");
    if (kind == Stop::Kind::End) return goal.fired;
    if (any_fired(lookout.tallies)) lookout.on_fired(goal.fired && is_last());
  }
  return true;
}

const Stop& CheckpointSeeker::run(Tallies& tallies) {
  here_.reset();
  const bool is_step =
      std::ranges::count(tallies, Trap::Kind::Step, [](const Tally& one) { return one.trap.kind; }) > 0;
  for (;;) {
    const Duration period = std::max<Duration>(kCheckpointPeriod, 6 * copy_time_);
    const bool lays_checkpoints =
        !is_step && runner_.has_calls() && debug_registers_for(tallies) < kDebugRegisters && can_copy();
    // Forks from after the first call all have the addresses of one run of MPI_Init.
    const bool is_due = lays_checkpoints && (unsaved_ >= period || (checkpoints_.size() == 1 && failed_copies_ == 0));
    const Clock::time_point started = runner_.host().now();
    if (is_due) tallies.push_back({runner_.next_call()});
    runner_.run(tallies, lays_checkpoints && !is_due ? Resume{.pause_at = started + period - unsaved_} : Resume{});
    age_ += runner_.host().now() - started;
    unsaved_ += runner_.host().now() - started;
    if (is_due) {
      const uint64_t call = tallies.back().fired ? runner_.progress().call : 0;
      tallies.pop_back();
      if (call > 1) take_checkpoint({call});
    }
    const Stop::Kind kind = runner_.stop().kind;
    if (any_fired(tallies) || kind == Stop::Kind::End) return runner_.stop();
    if (kind == Stop::Kind::Paused && runner_.host().is_interrupted()) return runner_.stop();
  }
}

void CheckpointSeeker::run_to_hit(Tallies& tallies) {
  if (run(tallies).kind == Stop::Kind::Paused) throw Error("interrupted");
  if (!any_fired(tallies)) throw Error("the rank ended sooner when it ran again; mpirr goto N starts afresh");
}

void CheckpointSeeker::arrive(const std::optional<Position>& position) {
  here_ = is_spoiled_ ? std::nullopt : position;
  if (here_ && unsaved_ > std::max<Duration>(kWorthACheckpoint, copy_time_)) take_checkpoint(*here_);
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
  if (!is_safe) return;
  if (std::ranges::count(checkpoints_, position, &Checkpoint::position) == 0) {
    if (checkpoints_.size() >= kMostCheckpoints || (checkpoints_.size() > 2 && is_memory_short())) thin_out();
    const Clock::time_point started = runner_.host().now();
    std::unique_ptr<Snapshot> snapshot = runner_.machine().snapshot();
    const Duration spent = runner_.host().now() - started;
    if (!snapshot) return note_failed_copy(spent);
    copy_time_ = (copy_time_ + spent) / 2;
    checkpoints_.insert(std::ranges::upper_bound(checkpoints_, age_, {}, &Checkpoint::age),
                        {position, runner_.progress().call, runner_.stop().thread, age_, std::move(snapshot)});
  }
  unsaved_ = {};
}

// rr fails at once, and may well succeed at the next call. A rank with very many files fails slowly, and again and
// again.
void CheckpointSeeker::note_failed_copy(Duration spent) {
  failing_time_ += spent;
  if (++failed_copies_ % kMostFailedCopies != 0 && failing_time_ < kWorthACheckpoint) return;
  copy_time_ = std::max(copy_time_, spent);
  unsaved_ = failing_time_ = {};
}

// Drops the one that leaves the smallest gap for its distance from the present. The first two stay.
void CheckpointSeeker::thin_out() {
  const auto loss = [&](size_t index) {
    const Duration after = index + 1 < checkpoints_.size() ? checkpoints_[index + 1].age : checkpoints_[index].age + 1s;
    const std::chrono::duration<double> gap = after - checkpoints_[index - 1].age;
    return gap / (std::chrono::abs(checkpoints_[index].age - age_) + kCheckpointPeriod);
  };
  size_t least = 2;
  for (size_t index = least; index < checkpoints_.size(); ++index) {
    if (loss(index) < loss(least)) least = index;
  }
  checkpoints_.erase(checkpoints_.begin() + static_cast<ptrdiff_t>(least));
}

}  // namespace mpirr::debugger
