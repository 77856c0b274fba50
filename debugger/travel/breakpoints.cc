#include "debugger/travel/breakpoints.h"

#include <algorithm>

#include "debugger/travel/condition.h"

namespace mpirr::debugger {

Tallies Breakpoints::tallies() const {
  Tallies all;
  for (const auto& [address, conditions] : code) all.push_back({Trap::code(address, kAnyThread)});
  for (const Watch& watch : watches) all.push_back({Trap::watch(watch)});
  return all;
}

bool Breakpoints::stops_at_code(const Tallies& fired, TrapRunner& runner) const {
  const auto holds = [&](const std::string& bytecode) {
    return may_hold(bytecode, runner.registers(), runner.machine());
  };
  return std::ranges::any_of(fired, [&](const Tally& tally) {
    if (!tally.fired || tally.trap.kind != Trap::Kind::Code) return false;
    if (is_backward && tally.trap.address == runner.loader_hook()) {
      return runner.progress().inside == 0 && runner.image().is_unloading();
    }
    const std::vector<std::string>& conditions = code.at(tally.trap.address);
    return conditions.empty() || std::ranges::any_of(conditions, holds);
  });
}

std::optional<Watch> Breakpoints::fired_watch(const Tallies& fired) const {
  for (const Tally& tally : fired) {
    if (tally.fired && tally.trap.is_watch() && watches.contains(tally.trap.as_watch())) return tally.trap.as_watch();
  }
  return std::nullopt;
}

}  // namespace mpirr::debugger
