#include "hunt/agenda.h"

#include "analysis/inspection.h"
#include "base/error.h"

namespace mpirr::hunt {
namespace {

// A race in a loop comes many times, and seeds are a better use of further runs.
constexpr int kMostTriesOfLine = 12;

struct Harm {
  std::string_view finding;
  std::vector<format::Twist::Kind> twists;
  std::string_view purpose;
};

const std::array<Harm, 2> kHarms{
    Harm{"hidden-deadlock",
         {format::Twist::Kind::kUnbuffered, format::Twist::Kind::kSynchronized},
         "no buffered sends, and collectives that wait for all"},
    Harm{"changed-send-buffer", {format::Twist::Kind::kLateSend}, "sends that read their buffers late"}};

}  // namespace

void Agenda::learn(const Outcome& passed, uint32_t patience_us) {
  analysis::Inspection& inspection = *passed.diagnosis.inspection;
  analysis::Sites& sites = inspection.history().sites;
  const auto line_of = [&](const analysis::Race& race) {
    return Line{sites.key(race.choice.site), sites.key(race.rival.site)};
  };

  const auto is_aim = [&](const analysis::MadeTwist& made) {
    return made.twist.rank == aim_->first.rank && made.twist.place() == aim_->first.place();
  };
  if (aim_ && std::ranges::any_of(inspection.twists().all(), is_aim)) races_[aim_->second] = true;
  aim_.reset();

  std::vector<analysis::Race> races;
  for (const analysis::Race& race : inspection.races()) {
    races_.try_emplace(sites.describe(race.choice.site), false);
    if (planned_[line_of(race)] < kMostTriesOfLine) races.push_back(race);
  }
  std::vector<const Harm*> harms;
  for (const Harm& harm : kHarms) {
    const bool is_found = std::ranges::count(passed.diagnosis.findings, harm.finding, &analysis::Finding::kind) != 0;
    if (is_found && errors_.insert(harm.finding).second) harms.push_back(&harm);
  }
  const bool is_first = !std::exchange(has_learnt_, true);
  if (races.empty() && harms.empty() && !is_first) return;

  const auto course = std::make_shared<const Course>(*passed.recording, races, patience_us);
  if (is_first) plan_blind_runs(passed.recording->ranks(), *course);
  for (const Harm* harm : harms) {
    Attempt attempt{std::string(harm->purpose)};
    for (const auto kind : harm->twists)
      std::ranges::copy(course->everywhere(kind), std::back_inserter(attempt.script));
    items_.push_back({{0, harm - kHarms.data()}, true, std::move(attempt)});
  }
  for (const analysis::Race& race : races) {
    for (const Course::Reversal& reversal : course->reversals(race)) {
      const format::Twist& twist = reversal.twist;
      if (planned_[line_of(race)] == kMostTriesOfLine ||
          !known_.emplace(twist.rank, twist.kind, twist.site, twist.turn, twist.value).second)
        continue;
      ++planned_[line_of(race)];
      const std::string place = sites.describe(race.choice.site);
      const std::string purpose = fmt::format("another outcome of rank {}'s {}", race.choice.rank, place);
      items_.push_back({line_of(race), race.crosses, {purpose}, course, reversal, place});
    }
  }
}

// No recording shows a race through a file or a window, nor what a program assumes of a poll or a receive buffer. These
// take turns with the seeds, like a line that was tried.
void Agenda::plan_blind_runs(const std::vector<int>& ranks, const Course& course) {
  const auto plan = [&](Line line, std::string purpose, Script script) {
    tried_[line] = 1;
    if (!script.empty()) items_.push_back({line, false, {std::move(purpose), std::move(script)}});
  };
  // Not in one run: a poll must find a receive that has ended.
  plan({2, 0}, "polls that fail at first", course.once_everywhere(format::Twist::Kind::kFailedPoll));
  plan({2, 1}, "receives that end at once", course.once_everywhere(format::Twist::Kind::kEarlyReceive));
  if (ranks.size() == 1) return;
  for (const int rank : std::set{ranks[0], ranks[1], ranks.back()}) {
    for (Script& script : course.pauses_of(rank))
      plan({1, rank}, fmt::format("rank {} slow after some lines", rank), std::move(script));
  }
}

bool Agenda::has_untried_line() const {
  return std::ranges::any_of(items_, [&](const Item& item) { return !tried_.contains(item.line); });
}

Attempt Agenda::take() {
  const auto best = std::ranges::min_element(items_, {}, [&](const Item& item) {
    const auto tries = tried_.find(item.line);
    return std::pair(tries != tried_.end() ? tries->second : 0, !item.is_promising);
  });
  Item item = std::move(*best);
  items_.erase(best);
  ++tried_[item.line];
  if (item.reversal) {
    item.attempt.script = item.course->way_to(*item.reversal);
    aim_ = {item.reversal->twist, item.place};
  }
  return std::move(item.attempt);
}

}  // namespace mpirr::hunt
