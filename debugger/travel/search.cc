#include "debugger/travel/search.h"

#include "debugger/travel/position_tracker.h"

namespace mpirr::debugger {
namespace {

// After so many stops in one stretch, the kernel counts the rest, and only the last few are looked at.
constexpr uint64_t kManyStops = 200;
constexpr uint64_t kFirstPart = 4;

class BackwardSearch {
 public:
  BackwardSearch(const StopRecord& present, const Breakpoints& breakpoints, TrapRunner& runner,
                 CheckpointSeeker& seeker)
      : present_(present), breakpoints_(breakpoints), runner_(runner), seeker_(seeker) {}

  std::optional<Hit> run() {
    for (Stretch stretch{.end = present_.position.value(), .ends_at_present = true};
         !last_ && stretch.end != seeker_.start(); stretch = {.end = stretch.start}) {
      stretch.start = seeker_.checkpoint_before(stretch.end);
      if (const std::optional<Trap> busy = scan(stretch, kManyStops)) scan_busy(stretch, *busy);
    }
    if (last_) require_repeatable(runner_, last_->record.stop);
    return last_;
  }

 private:
  // From just after `start`, or after `skipped` from there.
  struct Stretch {
    Position start;
    Position end;
    bool ends_at_present = false;
    Leg skipped;
  };
  struct TooManyStops {
    Trap where;
  };

  // Cuts the stretch by the times that the rank passes `busy`, into parts that grow towards the start.
  void scan_busy(const Stretch& whole, const Trap& busy) {
    last_.reset();
    seeker_.go(whole.start);
    Stretch rest = whole;
    uint64_t before_rest = 0;
    TrapsOnWay counting{{{.trap = busy, .quiet = next_rest_in_count(0)}}};
    counting.on_fired = [&](bool has_arrived) {
      if (has_arrived) return;
      before_rest = counting.tallies[0].hits;
      counting.tallies[0].quiet = next_rest_in_count(before_rest);
      rest.start = whole.start.then(busy, before_rest);
      rest.end = seeker_.way_on_from(rest.start);
      seeker_.place(rest.start);
    };
    seeker_.follow(whole.end, counting);

    uint64_t left = std::max(counting.tallies[0].hits - std::min(counting.tallies[0].hits, kFirstPart), before_rest);
    rest.skipped = {busy, left - before_rest};
    scan(rest, UINT64_MAX);
    for (uint64_t part = 4 * kFirstPart; !last_ && left > 0; part *= 4) {
      const uint64_t end = std::exchange(left, left - std::min(left, part));
      scan({whole.start.then(busy, left), whole.start.then(busy, end)}, UINT64_MAX);
    }
  }

  // Notes the hits in a stretch. Returns where it was if it gave up.
  std::optional<Trap> scan(Stretch stretch, uint64_t most_stops) {
    Leg& skipped = stretch.skipped;
    seeker_.go(stretch.start);
    std::optional<PositionTracker> tracker(std::in_place, runner_, stretch.start);
    TrapsOnWay on_way{skipped.count > 0 ? Tallies{{skipped.trap, skipped.count - 1}} : breakpoints_.tallies()};
    on_way.on_fired = [&](bool has_arrived) {
      if (skipped.count > 0) {
        const Position from = stretch.start.then(skipped.trap, std::exchange(skipped.count, 0));
        seeker_.place(from);
        tracker.emplace(runner_, from);
        on_way.tallies = breakpoints_.tallies();
        return;
      }
      if (most_stops-- == 0) throw TooManyStops{Trap::code(runner_.registers().pc(), runner_.stop().thread)};
      note(on_way.tallies, tracker->position_of_stop(on_way.tallies), has_arrived && stretch.ends_at_present);
    };
    try {
      seeker_.follow(stretch.end, on_way);
    } catch (const TooManyStops& busy) {
      return busy.where;
    }
    if (stretch.ends_at_present) present_.verify(runner_);
    return std::nullopt;
  }

  // A breakpoint at the present is not before it, but an instruction that has just written is.
  void note(const Tallies& tallies, const std::optional<Position>& position, bool is_present) {
    const bool is_at_code = !is_present && breakpoints_.stops_at_code(tallies, runner_);
    const std::optional<Watch> watch = breakpoints_.fired_watch(tallies);
    if (!is_at_code && !watch) return;
    last_ = {StopRecord(runner_, position), is_at_code ? std::nullopt : watch};
  }

  const StopRecord& present_;
  const Breakpoints& breakpoints_;
  TrapRunner& runner_;
  CheckpointSeeker& seeker_;
  std::optional<Hit> last_;
};

}  // namespace

std::optional<Hit> last_hit_before(const StopRecord& present, const Breakpoints& breakpoints, TrapRunner& runner,
                                   CheckpointSeeker& seeker) {
  return BackwardSearch(present, breakpoints, runner, seeker).run();
}

}  // namespace mpirr::debugger
