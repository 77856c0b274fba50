#include "analysis/races.h"

#include <fmt/format.h>

#include <bit>

#include "analysis/matching_checks.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kWidestClock = 64;
constexpr size_t kMostOpenChoices = 64;

void merge_clock(std::vector<uint64_t>& clock, const std::vector<uint64_t>& other) {
  for (size_t i = 0; i < other.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

}  // namespace

Races::Races(const History& history, Findings& findings)
    : history_(&history), findings_(&findings), ranks_(history.ranks.size()) {
  size_t choosers = 0;
  for (size_t i = 0; i < ranks_.size(); ++i) ranks_[i].entry = history.ranks[i].chooses ? choosers++ % kWidestClock : 0;
  for (Chooser& rank : ranks_) rank.clock.resize(std::min(choosers, kWidestClock));
}

void Races::sent(const Delivery& delivery) { messages_[delivery.slot] = ranks_[delivery.send->rank_index].clock; }

void Races::send_completed(const Delivery& delivery, const Step& done) {
  if (delivery.send->is(Event::kIsSynchronous) && delivery.receive && delivery.receive->is(Event::kAnySource)) {
    uint64_t& known = ranks_[done.rank_index].clock[ranks_[delivery.receive->rank_index].entry];
    known = std::max(known, delivery.receive->index + 1);
  }
  if (done.is(Event::kIsChosen)) note_wait(*delivery.send, done, nullptr, {});
}

void Races::received(const Delivery& delivery, const Step& done) {
  const Step& send = *delivery.send;
  const Step& receive = *delivery.receive;
  Chooser& own = ranks_[receive.rank_index];
  const Clock& known = messages_[delivery.slot];
  if (!own.choices.empty()) find_rivalled(send, known, &receive);
  if (done.is(Event::kIsChosen)) note_wait(receive, done, &known, place_of(send));
  merge_clock(own.clock, known);
  if (!receive.is(Event::kAnySource)) return;
  own.clock[own.entry] = std::max(own.clock[own.entry], receive.index + 1);
  const auto likeness = [](const Step& step) { return std::tie(step.site, step.context, step.peer, step.tag); };
  if (own.choices.empty() || likeness(own.choices.back().last) != likeness(receive) ||
      own.choices.back().send.site != send.site) {
    if (own.choices.size() == kMostOpenChoices) own.choices.pop_front();
    own.choices.push_back({receive, {}, receive.index, receive.call, 0});
  }
  own.choices.back().last = receive;
  own.choices.back().send = place_of(send);
  ++own.choices.back().count;
}

void Races::find_rivalled(const Step& send, const Clock& known, const Step* receive) {
  Chooser& own = ranks_[history_->find(send.peer)];
  for (size_t i = own.choices.size(); i-- > 0 && own.choices[i].last.index >= known[own.entry];) {
    const Choice& choice = own.choices[i];
    const Step& chosen = choice.last;
    const bool fits = chosen.context == send.context && (chosen.is(Event::kAnyTag) || chosen.tag == send.tag);
    // A receive that was posted earlier had the first right to it.
    if (!fits || chosen.peer == send.rank || (receive != nullptr && receive->index < chosen.index)) continue;
    report(choice, choice.first_index >= known[own.entry], send, receive);
    own.choices.erase(own.choices.begin() + i);
  }
}

void Races::report(const Choice& choice, bool is_whole, const Step& rival, const Step* receive) {
  const CallPlace place{choice.last.rank, is_whole ? choice.first_call : choice.last.call, choice.last.site};
  const bool crosses = receive != nullptr && receive->site != place.site && rival.site != choice.send.site;
  sample({place_of(choice.last), choice.send, place_of(rival), false, crosses,
          history_->ranks[choice.last.rank_index].has_threads});
  const auto text = [&] {
    Sites& sites = findings_->sites();
    if (!crosses) {
      return fmt::format("{} took rank {}'s message, and could have taken rank {}'s.", findings_->describe_first(place),
                         choice.last.peer, rival.rank);
    }
    return fmt::format(
        "{} is a wildcard, and took what rank {} sent at {}. It could have taken what rank {} sent at {}, which went "
        "to the later {}.",
        findings_->describe_first(place), choice.last.peer, sites.location(choice.send.site).describe_with_callers(),
        rival.rank, sites.location(rival.site).describe_with_callers(), sites.describe(receive->site));
  };
  findings_->add(crosses ? "crossed-race" : "race", Finding::Severity::kNote, place, 0, text,
                 is_whole ? choice.count : 1);
}

void Races::sample(const Race& race) {
  auto& [count, latest] = counts_[{race.choice.site, race.rival.site}];
  latest = race;
  if (std::has_single_bit(++count)) samples_.push_back(race);
}

std::vector<Race> Races::samples() const {
  std::vector<Race> all;
  all.reserve(counts_.size() + samples_.size());
  for (const auto& [sites, seen] : counts_) all.push_back(seen.second);
  all.insert(all.end(), samples_.begin(), samples_.end());
  return all;
}

// If it is a receive, `send` is its message, and `known` what the sender knew.
void Races::note_wait(const Step& begun, const Step& done, const Clock* known, const CallPlace& send) {
  Chooser& own = ranks_[done.rank_index];
  if (const std::optional<Step>& last = own.last_wait; last && last->bytes > 1 && last->site == done.site &&
                                                       last->call != done.call && begun.index < last->index &&
                                                       (known == nullptr || (*known)[own.entry] <= last->index)) {
    sample({.choice = place_of(*last),
            .winner = own.last_send,
            .rival = {done.rank, done.call, begun.site},
            .is_of_wait = true});
    findings_->add("race", Finding::Severity::kNote, place_of(*last), 0, [&] {
      return fmt::format("{} completed its request with rank {} first, and could have completed {} with rank {}.",
                         findings_->describe_first(place_of(*last)), own.last_peer,
                         begun.peer == own.last_peer ? "another" : "that", begun.peer);
    });
  }
  own.last_wait = done;
  own.last_peer = begun.peer;
  own.last_send = send;
  own.clock[own.entry] = std::max(own.clock[own.entry], done.index + 1);
}

void Races::joined(const Meeting& meeting, const Step& join) {
  const Clock& own = ranks_[join.rank_index].clock;
  if (meeting.joined == 1) meetings_[meeting.slot].assign(own.size(), 0);
  if (join.is(Event::kGives)) merge_clock(meetings_[meeting.slot], own);
}

void Races::left(const Meeting& meeting, const Step& join, const Step& /*done*/) {
  if (join.is(Event::kTakes)) merge_clock(ranks_[join.rank_index].clock, meetings_[meeting.slot]);
}

void Races::never_received(const Delivery& delivery, const Step* /*wildcard*/) {
  find_rivalled(*delivery.send, messages_[delivery.slot], nullptr);
}

}  // namespace mpirr::analysis
