#include "debugger/search.h"

namespace mpirr::debugger {
namespace {

// After so many stops in one stretch, the kernel counts the rest, and only the last few are looked at.
constexpr uint64_t kManyStops = 200;

class Search {
 public:
  Search(const Moment& present, const Breakpoints& breakpoints, Driver& driver, Navigator& navigator)
      : present_(present), breakpoints_(breakpoints), driver_(driver), navigator_(navigator) {}

  std::optional<Hit> run() {
    for (Position end = present_.position.value(); !last_ && end != navigator_.start();) {
      const Position start = navigator_.checkpoint_before(end);
      if (const std::optional<Trap> busy = scan(start, end, std::nullopt, kManyStops)) scan_busy(start, end, *busy);
      end = start;
    }
    return last_;
  }

 private:
  struct TooManyStops {
    Trap where;
  };

  // Cuts the stretch by the times that the rank passes `busy`, into parts that grow towards the start.
  void scan_busy(const Position& start, Position end, const Trap& busy) {
    last_.reset();
    navigator_.go(start);
    Lookout counting{{{.trap = busy, .quiet = UINT64_MAX}}};
    navigator_.follow(end, counting);
    uint64_t left = counting.tallies[0].hits;
    for (uint64_t part = 4; !last_ && left > 0; part *= 16) {
      left -= std::min(left, part);
      scan(start, end, Leg{busy, left}, UINT64_MAX);
      end = start.then(busy, left);
    }
  }

  // Notes the hits after `start`, or after a leg from it, up to `end`. Returns where it was if it gave up.
  std::optional<Trap> scan(const Position& start, const Position& end, std::optional<Leg> skipped,
                           uint64_t most_stops) {
    if (skipped && skipped->count == 0) skipped.reset();
    const bool ends_at_present = end == present_.position;
    navigator_.go(start);
    std::optional<Labeller> labeller(std::in_place, driver_, start);
    Lookout lookout{skipped ? Tallies{{skipped->trap, skipped->count - 1}} : breakpoints_.tallies()};
    lookout.on_fired = [&](bool has_arrived) {
      if (skipped) {
        const Position from = start.then(skipped->trap, skipped->count);
        navigator_.arrive(from);
        labeller.emplace(driver_, from);
        lookout.tallies = breakpoints_.tallies();
        return skipped.reset();
      }
      if (most_stops-- == 0) throw TooManyStops{Trap::code(driver_.registers().pc(), driver_.stop().thread)};
      note(lookout.tallies, labeller->label(lookout.tallies), has_arrived && ends_at_present);
    };
    try {
      navigator_.follow(end, lookout);
    } catch (const TooManyStops& busy) {
      return busy.where;
    }
    if (ends_at_present) present_.verify(driver_);
    return std::nullopt;
  }

  // A breakpoint at the present is not before it, but an instruction that has just written is.
  void note(const Tallies& tallies, const std::optional<Position>& position, bool is_present) {
    const bool is_at_code = !is_present && breakpoints_.stops_at_code(tallies, driver_);
    const std::optional<Watch> watch = breakpoints_.fired_watch(tallies);
    if (!is_at_code && !watch) return;
    require_repeatable(driver_, driver_.stop());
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
