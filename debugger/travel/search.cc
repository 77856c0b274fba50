#include "debugger/travel/search.h"

#include "debugger/travel/labeller.h"

namespace mpirr::debugger {
namespace {

// After so many stops in one stretch, the kernel counts the rest, and only the last few are looked at.
constexpr uint64_t kManyStops = 200;
constexpr uint64_t kFirstPart = 4;

class Search {
 public:
  Search(const Moment& present, const Breakpoints& breakpoints, Driver& driver, Navigator& navigator)
      : present_(present), breakpoints_(breakpoints), driver_(driver), navigator_(navigator) {}

  std::optional<Hit> run() {
    for (Stretch stretch{.end = present_.position.value(), .ends_at_present = true};
         !last_ && stretch.end != navigator_.start(); stretch = {.end = stretch.start}) {
      stretch.start = navigator_.checkpoint_before(stretch.end);
      if (const std::optional<Trap> busy = scan(stretch, kManyStops)) scan_busy(stretch, *busy);
    }
    if (last_) require_repeatable(driver_, last_->moment.stop);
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
    navigator_.go(whole.start);
    Stretch rest = whole;
    uint64_t before_rest = 0;
    Lookout counting{{{.trap = busy, .quiet = next_rest_in_count(0)}}};
    counting.on_fired = [&](bool has_arrived) {
      if (has_arrived) return;
      before_rest = counting.tallies[0].hits;
      counting.tallies[0].quiet = next_rest_in_count(before_rest);
      rest.start = whole.start.then(busy, before_rest);
      rest.end = navigator_.way_on_from(rest.start);
      navigator_.arrive(rest.start);
    };
    navigator_.follow(whole.end, counting);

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
    navigator_.go(stretch.start);
    std::optional<Labeller> labeller(std::in_place, driver_, stretch.start);
    Lookout lookout{skipped.count > 0 ? Tallies{{skipped.trap, skipped.count - 1}} : breakpoints_.tallies()};
    lookout.on_fired = [&](bool has_arrived) {
      if (skipped.count > 0) {
        const Position from = stretch.start.then(skipped.trap, std::exchange(skipped.count, 0));
        navigator_.arrive(from);
        labeller.emplace(driver_, from);
        lookout.tallies = breakpoints_.tallies();
        return;
      }
      if (most_stops-- == 0) throw TooManyStops{Trap::code(driver_.registers().pc(), driver_.stop().thread)};
      note(lookout.tallies, labeller->label(lookout.tallies), has_arrived && stretch.ends_at_present);
    };
    try {
      navigator_.follow(stretch.end, lookout);
    } catch (const TooManyStops& busy) {
      return busy.where;
    }
    if (stretch.ends_at_present) present_.verify(driver_);
    return std::nullopt;
  }

  // A breakpoint at the present is not before it, but an instruction that has just written is.
  void note(const Tallies& tallies, const std::optional<Position>& position, bool is_present) {
    const bool is_at_code = !is_present && breakpoints_.stops_at_code(tallies, driver_);
    const std::optional<Watch> watch = breakpoints_.fired_watch(tallies);
    if (!is_at_code && !watch) return;
    last_ = {Moment(driver_, position), is_at_code ? std::nullopt : watch};
  }

  const Moment& present_;
  const Breakpoints& breakpoints_;
  Driver& driver_;
  Navigator& navigator_;
  std::optional<Hit> last_;
};

}  // namespace

std::optional<Hit> last_hit_before(const Moment& present, const Breakpoints& breakpoints, Driver& driver,
                                   Navigator& navigator) {
  return Search(present, breakpoints, driver, navigator).run();
}

}  // namespace mpirr::debugger
