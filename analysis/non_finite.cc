#include "analysis/non_finite.h"

#include <fmt/format.h>

#include "analysis/matching_checks.h"
#include "base/text.h"

namespace mpirr::analysis {

NonFiniteTrail::NonFiniteTrail(const History& history)
    : history_(&history), trails_{{{format::kHasNan}, {format::kHasInfinity}}} {
  for (Trail& trail : trails_) trail.ranks.resize(history.ranks.size());
}

bool NonFiniteTrail::reached(const Step& step) {
  for (Trail& trail : trails_) {
    if ((step.non_finite & trail.bit) == 0) continue;
    Trail::Stop& own = trail.ranks[step.rank_index];
    if (own.from < 0 && !own.origin) own.origin = step;
    if (trail.first_origin < 0) trail.first_origin = step.rank_index;
  }
  return true;
}

void NonFiniteTrail::received(const Delivery& delivery, const Step& done) {
  for (Trail& trail : trails_) {
    if ((delivery.send->non_finite & trail.bit) != 0) trail.pass(delivery.send->rank_index, done.rank_index);
  }
}

void NonFiniteTrail::joined(const Meeting& meeting, const Step& join) {
  for (Trail& trail : trails_) {
    int& giver = trail.givers[meeting.slot];
    if (meeting.joined == 1) giver = -1;
    if (giver < 0 && (join.non_finite & trail.bit) != 0) giver = join.rank_index;
  }
}

void NonFiniteTrail::left(const Meeting& meeting, const Step& join, const Step& /*done*/) {
  for (Trail& trail : trails_) {
    if (join.is(Event::kTakes) && trail.givers[meeting.slot] >= 0)
      trail.pass(trail.givers[meeting.slot], join.rank_index);
  }
}

std::optional<Finding> NonFiniteTrail::lead(int rank, Findings& findings) const {
  constexpr size_t kMostStopsNamed = 6;
  const bool is_nan = trails_[0].first_origin >= 0;
  const Trail& trail = trails_[is_nan ? 0 : 1];
  if (trail.first_origin < 0) return std::nullopt;
  std::vector<int> way;
  for (int stop = history_->find(rank); stop >= 0; stop = trail.ranks[stop].from) way.push_back(stop);
  if (way.empty() || !trail.ranks[way.back()].origin) way = {trail.first_origin};
  const Step& origin = *trail.ranks[way.back()].origin;

  Finding found{is_nan ? "nan" : "infinity",
                Finding::Severity::kNote,
                {},
                origin.rank,
                origin.call,
                &findings.sites().location(origin.site)};
  std::vector<std::string> stops;
  std::ranges::reverse(way);
  for (const int stop : way) {
    found.ranks.insert(history_->ranks[stop].rank);
    stops.push_back(std::to_string(history_->ranks[stop].rank));
  }
  if (stops.size() > kMostStopsNamed)
    stops.erase(stops.begin() + kMostStopsNamed - 1, stops.end() - 1), stops.rbegin()[1] = "...";
  found.text = fmt::format("The first {} was sent by {}, which had received none.", is_nan ? "NaN" : "infinity",
                           findings.describe(place_of(origin)));
  if (way.size() > 1) found.text += fmt::format(" It went from rank to rank: {}.", join(stops, " -> "));
  if (!found.ranks.contains(rank)) found.text += fmt::format(" None came to rank {}.", rank);
  if (!is_nan || !found.ranks.contains(rank)) found.text += " It may be innocent.";
  return found;
}

}  // namespace mpirr::analysis
