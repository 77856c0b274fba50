#include "debugger/travel/checkpoints.h"

#include <algorithm>
#include <tuple>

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

const Checkpoints::Checkpoint* Checkpoints::best_for(const Position& to, bool may_be_there) const {
  const Checkpoint* best = nullptr;
  const auto rank = [&](const Checkpoint& one) { return nearness(one.position, one.call, to, one.age); };
  for (const Checkpoint& checkpoint : all_) {
    if (!is_before(checkpoint.position, checkpoint.call, to) || (checkpoint.position == to && !may_be_there)) continue;
    if (best == nullptr || rank(checkpoint) > rank(*best)) best = &checkpoint;
  }
  return best;
}

std::optional<Position> Checkpoints::last_before(const Position& to) const {
  const Checkpoint* best = best_for(to, false);
  return best != nullptr ? std::optional(best->position) : std::nullopt;
}

bool Checkpoints::is_nearest(const Position& here, const Position& to) const {
  const Checkpoint* best = best_for(to, true);
  const uint64_t call = runner_.progress().call;
  return is_before(here, call, to) && (best == nullptr || nearness(here, call, to, Duration::max()) >
                                                              nearness(best->position, best->call, to, best->age));
}

std::optional<Position> Checkpoints::restore_for(const Position& to) {
  age_ = unsaved_ = {};
  while (const Checkpoint* best = best_for(to, true)) {
    if (runner_.restore(*best->snapshot, best->thread)) {
      age_ = best->age;
      return best->position;
    }
    all_.erase(all_.begin() + (best - all_.data()));
  }
  runner_.restart();
  return std::nullopt;
}

void Checkpoints::note_running(Duration spent) {
  age_ += spent;
  unsaved_ += spent;
}

Checkpoints::Duration Checkpoints::time_until_due() const {
  // Forks from after the first call all have the addresses of one run of MPI_Init.
  if (all_.size() == 1 && failed_copies_ == 0) return {};
  return std::max<Duration>(kCheckpointPeriod, 6 * copy_time_) - unsaved_;
}

bool Checkpoints::is_worth_taking() const { return unsaved_ > std::max<Duration>(kWorthACheckpoint, copy_time_); }

void Checkpoints::take(const Position& here) {
  if (std::ranges::count(all_, here, &Checkpoint::position) == 0) {
    if (all_.size() >= kMostCheckpoints || (all_.size() > 2 && is_memory_short())) thin_out();
    const Clock::time_point started = runner_.console().now();
    std::unique_ptr<Snapshot> snapshot = runner_.machine().snapshot();
    const Duration spent = runner_.console().now() - started;
    if (!snapshot) return note_failed_copy(spent);
    copy_time_ = (copy_time_ + spent) / 2;
    all_.insert(std::ranges::upper_bound(all_, age_, {}, &Checkpoint::age),
                {here, runner_.progress().call, runner_.stop().thread, age_, std::move(snapshot)});
  }
  unsaved_ = {};
}

// rr fails at once, and may well succeed at the next call. A rank with very many files fails slowly, and again and
// again.
void Checkpoints::note_failed_copy(Duration spent) {
  failing_time_ += spent;
  if (++failed_copies_ % kMostFailedCopies != 0 && failing_time_ < kWorthACheckpoint) return;
  copy_time_ = std::max(copy_time_, spent);
  unsaved_ = failing_time_ = {};
}

// Drops the one that leaves the smallest gap for its distance from the present. The first two stay.
void Checkpoints::thin_out() {
  const auto loss = [&](size_t index) {
    const Duration after = index + 1 < all_.size() ? all_[index + 1].age : all_[index].age + 1s;
    const std::chrono::duration<double> gap = after - all_[index - 1].age;
    return gap / (std::chrono::abs(all_[index].age - age_) + kCheckpointPeriod);
  };
  size_t least = 2;
  for (size_t index = least; index < all_.size(); ++index) {
    if (loss(index) < loss(least)) least = index;
  }
  all_.erase(all_.begin() + static_cast<ptrdiff_t>(least));
}

}  // namespace mpirr::debugger
