#include "hunt/course.h"

#include "analysis/rank_journal.h"

namespace mpirr::hunt {
namespace {

using format::CallForm;
using format::CallKind;
using format::Twist;

// In each rank. docs/hunt.md states it.
constexpr size_t kMostChoices = 100'000;

bool is_wildcard(const format::CallRecord& call) {
  return call.receive && call.receive->peer == format::kAnySource && call.form != CallForm::kPersistent;
}

int place_among(const std::vector<format::RequestId>& requests, format::RequestId request) {
  const auto found = std::ranges::find(requests, request);
  return found != requests.end() ? static_cast<int>(found - requests.begin()) : Twist::kOpen;
}

}  // namespace

Course::Course(const recording::Recording& recording, std::span<const analysis::Race> races, uint32_t patience_us)
    : patience_us_(patience_us) {
  for (const analysis::Race& race : races) {
    for (const analysis::CallPlace& place : {race.choice, race.winner, race.rival}) named_[{place.rank, place.call}];
  }
  for (const int number : recording.ranks()) {
    if (const recording::RecordedRank rank = recording.rank(number); rank.journal_path()) read_rank(rank);
  }
  std::erase_if(choices_, [](const Choice& choice) { return choice.twist.value == Twist::kOpen; });
}

// Counts turns as journal/mpi/chaos/twisted_call.cc does.
void Course::read_rank(const recording::RecordedRank& rank) {
  const format::JournalReader journal(analysis::journal_path(rank));
  const std::vector<format::CallPath> paths = journal.paths();
  std::unordered_map<format::TwistSite, uint64_t> turns;
  std::unordered_map<format::RequestId, size_t> unmatched;
  std::optional<NamedCall> probe;
  const size_t most = choices_.size() + kMostChoices;
  format::CallReader calls(journal);
  for (const format::CallRecord* call = nullptr; choices_.size() < most && (call = calls.next()) != nullptr;) {
    if (call->kind == CallKind::kLocal || call->failed_poll) continue;
    const format::TwistSite site =
        format::twist_site(call->function, format::path_of(call->site, paths).sites.at(0).offset);
    const bool waits = call->form != CallForm::kNonblocking && !call->send;
    Choice choice{{.site = site, .rank = rank.start.rank, .turn = turns[site]++, .wait_us = waits ? patience_us_ : 0},
                  journal.header().start_unix_ns + call->end_ns};
    note_site(*call, choice.twist);
    if (is_wildcard(*call)) {
      if (call->matched) choice.twist.value = call->matched->peer;
      if (call->new_request != 0) unmatched[call->new_request] = choices_.size();
      choices_.push_back(choice);
    } else if (call->kind == CallKind::kCompleteAny && !call->completions.empty()) {
      choice.twist.kind = Twist::Kind::kCompletion;
      if (call->completions.size() == 1) choice.twist.value = place_among(call->requests, call->completions[0].request);
      choices_.push_back(choice);
    }
    for (const format::Completion& completion : call->completions) {
      const auto open = unmatched.extract(completion.request);
      if (open && completion.matched) choices_[open.mapped()].twist.value = completion.matched->peer;
    }

    // A race names the receive. Unless that is a wildcard itself, the choice was that of the probe before it.
    const std::optional<NamedCall> earlier_probe = std::exchange(probe, {});
    const auto named = named_.find({rank.start.rank, call->number});
    if (named == named_.end() && call->kind != CallKind::kProbe) continue;
    NamedCall found{choice, {}, call->requests, call->completions.empty() ? 0 : call->completions[0].request, waits};
    const format::Communicator* communicator = calls.communicator(call->communicator);
    if (is_wildcard(*call) && communicator != nullptr) found.sources = communicator->peers();
    if (call->kind == CallKind::kProbe) probe = found;
    if (named != named_.end())
      named->second =
          call->receive && !found.sources && earlier_probe && earlier_probe->sources ? earlier_probe : found;
  }
}

void Course::note_site(const format::CallRecord& call, Twist twist) {
  const auto add = [&](Twist::Kind kind) {
    sites_.try_emplace({kind, twist.rank, twist.site}, Twist{kind, Twist::Span::kAlways, twist.site, twist.rank});
  };
  add(Twist::Kind::kPauseAfter);
  if (call.form == CallForm::kPoll) add(Twist::Kind::kFailedPoll);
  if (call.kind == CallKind::kReceive && call.form == CallForm::kNonblocking) add(Twist::Kind::kEarlyReceive);
  if (call.kind == CallKind::kSend && call.send_mode == format::SendMode::kStandard) {
    add(Twist::Kind::kUnbuffered);
    if (call.form == CallForm::kNonblocking) add(Twist::Kind::kLateSend);
  } else if (call.kind == CallKind::kCollective && call.form == CallForm::kBlocking) {
    twist.rank = Twist::kEveryRank;
    twist.site = format::twist_site(format::operation_name(call));
    add(Twist::Kind::kSynchronized);
  }
}

std::vector<Course::Reversal> Course::reversals(const analysis::Race& race) const {
  const auto call_at = [&](const analysis::CallPlace& place) { return named_.at({place.rank, place.call}); };
  const std::optional<NamedCall> choice = call_at(race.choice);
  if (!choice) return {};
  std::vector<Reversal> ways;
  const auto add = [&](Twist twist, Twist::Kind kind, int value) {
    std::tie(twist.kind, twist.value, twist.wait_us) = std::tuple(kind, value, patience_us_);
    ways.push_back({twist, choice->turn.time_ns});
  };
  const std::optional<NamedCall> winner = call_at(race.winner);
  if (race.is_of_wait) {
    const std::optional<NamedCall> rival = call_at(race.rival);
    const int place = rival ? place_among(choice->pending, rival->completed) : Twist::kOpen;
    if (place != Twist::kOpen) add(choice->turn.twist, Twist::Kind::kCompletion, place);
    // No twist chooses among persistent requests.
    if (winner) add(winner->turn.twist, Twist::Kind::kPauseBefore, Twist::kOpen);
    return ways;
  }
  if (const auto source = choice->sources ? choice->sources->rank_of(race.rival.rank) : std::nullopt)
    add(choice->turn.twist, Twist::Kind::kMatch, *source);
  // A receive that is posted before the messages are sent, or among threads, takes the first that comes.
  if (winner && (!choice->sources || !choice->waits || race.has_threads)) {
    add(winner->turn.twist, Twist::Kind::kPauseBefore, Twist::kOpen);
    if (winner->turn.time_ns > choice->turn.time_ns || race.has_threads) std::swap(ways.front(), ways.back());
  }
  return ways;
}

Script Course::way_to(const Reversal& reversal) const {
  Script script;
  for (const Choice& choice : choices_) {
    const bool is_it = choice.twist.rank == reversal.twist.rank && choice.twist.place() == reversal.twist.place();
    if (choice.time_ns < reversal.time_ns && !is_it) script.push_back(choice.twist);
  }
  script.push_back(reversal.twist);
  return script;
}

Script Course::everywhere(Twist::Kind kind) const {
  Script script;
  for (const auto& [key, twist] : sites_) {
    if (twist.kind == kind) script.push_back(twist);
  }
  return script;
}

Script Course::once_everywhere(Twist::Kind kind) const {
  constexpr int kFailedPolls = 256;
  Script script = everywhere(kind);
  std::map<int, size_t> counts;
  for (const Twist& twist : script) ++counts[twist.rank];
  for (Twist& twist : script) {
    twist.span = Twist::Span::kOnce;
    if (kind == Twist::Kind::kFailedPoll) twist.value = kFailedPolls;
    // Ranks may wait one after the other.
    twist.wait_us = static_cast<uint32_t>(patience_us_ / counts[twist.rank] / ((counts.size() + 1) / 2));
  }
  return script;
}

std::vector<Script> Course::pauses_of(int rank) const {
  constexpr size_t kUsualPauses = 4, kMostScripts = 4;
  Script all = everywhere(Twist::Kind::kPauseAfter);
  std::erase_if(all, [&](const Twist& twist) { return twist.rank != rank; });
  std::vector<Script> scripts(std::min((all.size() + kUsualPauses - 1) / kUsualPauses, kMostScripts));
  for (size_t i = 0; i < all.size(); ++i) scripts[i % scripts.size()].push_back(all[i]);
  for (Script& script : scripts) {
    for (Twist& twist : script) {
      twist.span = Twist::Span::kOnce;
      twist.wait_us = static_cast<uint32_t>(uint64_t{patience_us_} * 4 / 3 / std::max(script.size(), kUsualPauses - 1));
    }
  }
  return scripts;
}

}  // namespace mpirr::hunt
