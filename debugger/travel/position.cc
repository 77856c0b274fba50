#include "debugger/travel/position.h"

#include <algorithm>

namespace mpirr::debugger {

Position Position::then(const Trap& trap, uint64_t count) const {
  Position longer = *this;
  if (count == 0) return longer;
  if (legs.empty() || legs.back().trap != trap) longer.legs.push_back({trap, 0});
  longer.legs.back().count += count;
  return longer;
}

Position Position::back(uint64_t count) const {
  Position shorter = *this;
  shorter.legs.back().count -= count;
  if (shorter.legs.back().count == 0) shorter.legs.pop_back();
  return shorter;
}

bool Position::leads_to(const Position& other) const {
  if (call != other.call || legs.size() > other.legs.size()) return false;
  if (legs.empty()) return true;
  const Leg& counterpart = other.legs[legs.size() - 1];
  return legs.back().trap == counterpart.trap && legs.back().count <= counterpart.count &&
         std::equal(legs.begin(), legs.end() - 1, other.legs.begin());
}

std::vector<Leg> Position::legs_to(const Position& other) const {
  if (legs.empty()) return other.legs;
  std::vector<Leg> left(other.legs.begin() + std::ssize(legs) - 1, other.legs.end());
  if ((left.front().count -= legs.back().count) == 0) left.erase(left.begin());
  return left;
}

}  // namespace mpirr::debugger
