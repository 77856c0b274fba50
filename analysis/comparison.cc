#include "analysis/comparison.h"

#include <fmt/format.h>

#include <deque>

#include "analysis/happens_before.h"
#include "analysis/message_data.h"
#include "analysis/rank_states.h"
#include "analysis/signatures.h"
#include "base/text.h"

namespace mpirr::analysis {
namespace {

// How far a run may put off an act and still have it count as the same.
constexpr size_t kMostPostponedActs = 100'000;

struct Parting {
  // Lower ones are taken first.
  enum class Kind : uint8_t { kAct, kEnding, kCutOff };
  Kind kind = Kind::kAct;
  std::array<RunPlace, 2> places;
  bool are_counterparts = false;  // Both acts are the same one of their channel.
};

class RankComparer {
 public:
  RankComparer(const std::array<RunPlace, 2>& starts)
      : sides_{{{starts[0], {starts[0].run->history, *starts[0].rank}},
                {starts[1], {starts[1].run->history, *starts[1].rank}}}} {}

  std::optional<Parting> run() {
    for (uint64_t ordinal = 0;
         waiting_ < kMostPostponedActs && (!mismatch_ || ordinal < mismatch_ordinal_ + kMostPostponedActs); ++ordinal) {
      const std::array acts = {next_act(sides_[0]), next_act(sides_[1])};
      if (!acts[0].act && !acts[1].act) break;
      if (acts[0].act && acts[1].act && waiting_ == 0 && channel_of(acts[0]) == channel_of(acts[1])) {
        compare(acts, ordinal);
      } else {
        for (const size_t side : {0, 1}) pair_up(side, acts, ordinal);
      }
      if (mismatch_ && waiting_ == 0) break;
    }
    const Waiting* oldest = nullptr;
    for (const auto& [channel, queue] : queues_) {
      if (oldest == nullptr || queue.front().ordinal < oldest->ordinal) oldest = &queue.front();
    }
    if (oldest == nullptr || (mismatch_ && mismatch_ordinal_ <= oldest->ordinal)) return mismatch_;
    return Parting{Parting::Kind::kAct, oldest->both};
  }

 private:
  struct Side {
    RunPlace start;
    History::Cursor cursor;
  };
  struct Waiting {
    size_t side;
    uint64_t ordinal;
    std::array<RunPlace, 2> both;  // With what the other run did meanwhile.
  };
  using Channel = std::tuple<uint16_t, uint64_t, int, int>;

  static RunPlace next_act(Side& side) {
    RunPlace place = side.start;
    for (; !place.act && side.cursor.get() != nullptr; side.cursor.advance()) {
      const Event& event = *side.cursor.get();
      if (event.kind == Event::Kind::kSend || event.kind == Event::Kind::kJoin)
        place.act = event, place.call = event.call;
    }
    place.index = side.cursor.index() - (place.act ? 1 : 0);
    return place;
  }

  static Channel channel_of(const RunPlace& place) {
    const Event& act = *place.act;
    const bool sends = act.kind == Event::Kind::kSend;
    return {act.thread, place.run->history.contexts[act.context].identity, sends ? act.peer : -1, sends ? act.tag : 0};
  }

  void pair_up(size_t side, const std::array<RunPlace, 2>& acts, uint64_t ordinal) {
    if (!acts[side].act) return;
    const auto queue = queues_.try_emplace(channel_of(acts[side])).first;
    if (queue->second.empty() || queue->second.front().side == side) {
      queue->second.push_back({side, ordinal, acts});
      ++waiting_;
      return;
    }
    Waiting& earlier = queue->second.front();
    earlier.both[side] = acts[side];
    compare(earlier.both, earlier.ordinal);
    queue->second.pop_front();
    --waiting_;
    if (queue->second.empty()) queues_.erase(queue);
  }

  void compare(const std::array<RunPlace, 2>& places, uint64_t ordinal) {
    const Event& one = *places[0].act;
    const Event& other = *places[1].act;
    Sites& own = places[0].run->history.sites;
    Sites& others = places[1].run->history.sites;
    const bool is_same_site = own.key(one.site) == others.key(other.site) ||
                              (own.function(one.site) == others.function(other.site) &&
                               own.location(one.site).describe() == others.location(other.site).describe());
    const bool is_same_data = one.digest == other.digest || one.digest == 0 || other.digest == 0;
    if ((is_same_site && is_same_data && one.bytes == other.bytes) || (mismatch_ && mismatch_ordinal_ <= ordinal))
      return;
    mismatch_ = {Parting::Kind::kAct, places, is_same_site};
    mismatch_ordinal_ = ordinal;
  }

  std::array<Side, 2> sides_;
  std::map<Channel, std::deque<Waiting>> queues_;
  size_t waiting_ = 0;
  std::optional<Parting> mismatch_;
  uint64_t mismatch_ordinal_ = 0;
};

recording::RecordedRank recorded_rank(const RunPlace& place) { return place.run->recording->rank(place.rank->rank); }

// It was killed with the job, or its journal ends early.
bool is_cut_off(const RunPlace& place) {
  const recording::RecordedRank rank = recorded_rank(place);
  return place.rank->finalize_call == 0 &&
         (!rank.ended_itself() || format::JournalReader(journal_path(rank)).incomplete());
}

std::optional<Parting> find_parting(const std::array<RunPlace, 2>& starts) {
  std::optional<Parting> parting = RankComparer(starts).run();
  if (!parting) {
    std::array<RunPlace, 2> ends = starts;
    for (RunPlace& end : ends) end.index = end.rank->count;
    const bool ends_alike = (ends[0].rank->finalize_call != 0) == (ends[1].rank->finalize_call != 0) &&
                            recorded_rank(ends[0]).ending() == recorded_rank(ends[1]).ending();
    if (ends_alike) return std::nullopt;
    const bool has_failed = recorded_rank(ends[0]).failed_by_itself() || recorded_rank(ends[1]).failed_by_itself();
    return Parting{has_failed ? Parting::Kind::kEnding : Parting::Kind::kCutOff, ends};
  }
  for (const RunPlace& place : parting->places) {
    if (!place.act) parting->kind = is_cut_off(place) ? Parting::Kind::kCutOff : Parting::Kind::kEnding;
  }
  return parting;
}

// The walk meets no event before one that leads to it.
const Parting& earliest(const std::vector<Parting>& partings) {
  struct Search : Observer {
    bool reached(const Step& step) override {
      const auto wanted = by_rank.find(step.rank);
      if (wanted != by_rank.end() && step.index >= wanted->second->places[1].index) found = wanted->second;
      return found == nullptr;
    }
    std::unordered_map<int, const Parting*> by_rank;
    const Parting* found = nullptr;
  } search;
  const Parting& first = *std::ranges::min_element(partings, {}, [](const Parting& one) {
    return std::pair(one.kind, std::min(one.places[0].index, one.places[1].index));
  });
  for (const Parting& parting : partings) {
    if (parting.kind == Parting::Kind::kAct) search.by_rank[parting.places[1].rank->rank] = &parting;
  }
  if (search.by_rank.size() > 1) walk(first.places[1].run->history, {&search});
  return search.found != nullptr ? *search.found : first;
}

std::string describe_act(const RunPlace& place) {
  if (place.act) {
    const Event& act = *place.act;
    const std::string message = fmt::format(", with {} bytes for rank {} and tag {}", act.bytes, act.peer, act.tag);
    return fmt::format("calls {}{}", place.run->history.sites.describe(act.site),
                       act.kind == Event::Kind::kSend ? message : "");
  }
  const recording::RecordedRank rank = recorded_rank(place);
  if (place.rank->finalize_call == 0 && format::JournalReader(journal_path(rank)).incomplete())
    return "has no more in its journal";
  if (!rank.ended_itself())
    return place.rank->finalize_call != 0 ? "calls MPI_Finalize, and is ended with the job"
                                          : "gets no further before the job ends";
  return fmt::format("{}ends with {}", place.rank->finalize_call != 0 ? "calls MPI_Finalize, and " : "",
                     rank.ending().describe());
}

// What the act's data came to: at its receiver, or at a member of the collective.
std::vector<MessageData> data_of(const RunPlace& place, size_t member) {
  const History& history = place.run->history;
  const Event& act = *place.act;
  if (act.kind == Event::Kind::kSend) return read_sent_data(*place.run->recording, place.rank->rank, act.call);
  const std::vector<int>& members = history.contexts[act.context].ranks;
  if (member >= members.size()) return {};
  const auto each_join = [&](const History::Rank& rank, const auto& visit) {
    for (History::Cursor cursor(history, rank); const Event* event = cursor.get(); cursor.advance()) {
      if (event->kind == Event::Kind::kJoin && event->context == act.context) visit(*event, cursor.index());
    }
  };
  int64_t position = 0;
  uint64_t call = 0;
  each_join(*place.rank, [&](const Event&, uint64_t index) { position += index < place.index ? 1 : 0; });
  each_join(history.ranks[history.find(members[member])],
            [&](const Event& join, uint64_t) { call = position-- == 0 ? join.call : call; });
  std::vector<MessageData> data = read_received_data(place.run->recording->rank(members[member]), call);
  for (MessageData& one : data) one.peer = members[member];
  return data;
}

std::string describe_values(const std::array<RunPlace, 2>& places) {
  constexpr size_t kMostMembersTried = 8;
  const bool sends = places[0].act->kind == Event::Kind::kSend;
  for (size_t member = 0; member < (sends ? 1 : kMostMembersTried); ++member) {
    const std::vector<MessageData> one = data_of(places[0], member);
    const std::vector<MessageData> other = data_of(places[1], member);
    for (size_t i = 0; i < std::min(one.size(), other.size()); ++i) {
      const std::string contrast =
          contrast_values(one[i].signature, one[i].bytes, other[i].bytes, *places[0].run, *places[1].run);
      if (!contrast.empty()) return fmt::format(" In what rank {} received, {}.", one[i].peer, contrast);
    }
  }
  return "";
}

Finding describe_parting(const Parting& parting) {
  const auto& [one, other] = parting.places;
  const RunPlace& shown = other.act || !one.act ? other : one;
  Finding found{parting.are_counterparts              ? "data"
                : parting.kind == Parting::Kind::kAct ? "call"
                                                      : "ending",
                Finding::Severity::kError,
                {one.rank->rank},
                one.rank->rank};
  found.call =
      shown.act ? shown.act->call : format::JournalReader(journal_path(recorded_rank(shown))).header().last_call;
  if (shown.act) found.location = &shown.run->history.sites.location(shown.act->site);
  found.command = fmt::format("mpirr debug {} -r {} --at {}", shell_quote(other.run->recording->path().string()),
                              found.rank, other.act ? fmt::format("call:{}", other.call) : "end");
  if (!parting.are_counterparts) {
    found.text = fmt::format("In {}, rank {} {}. In {}, it {}.", one.run->name, found.rank, describe_act(one),
                             other.run->name, describe_act(other));
    return found;
  }
  const bool are_sizes_known = !one.act->is(Event::kHasBalance) && !other.act->is(Event::kHasBalance);
  found.text = fmt::format("Rank {} sends other data in {}: call {} in {}, and {} in {}.", found.rank,
                           other.run->history.sites.describe(other.act->site), one.call, one.run->name, other.call,
                           other.run->name);
  if (are_sizes_known && one.act->bytes != other.act->bytes)
    found.text += fmt::format(" It has {} bytes, and {}.", one.act->bytes, other.act->bytes);
  found.text += describe_values(parting.places);
  return found;
}

std::string verdict_of(const Parting& parting, const std::vector<Finding>& causes) {
  const std::string own = "own computing, as by a race of threads, memory that was never set, or how often it polled";
  const int rank = parting.places[0].rank->rank;
  if (parting.kind == Parting::Kind::kCutOff && (causes.empty() || causes[0].kind == "timing")) {
    return "The runs agree for as long as both went on.";
  }
  if (causes.empty()) return fmt::format("Rank {} got the same in the same order, so the cause is its {}.", rank, own);
  if (causes[0].kind == "timing")
    return fmt::format(
        "Messages came in the same order. Unless rank {} computes from these inputs, the cause is its {}.", rank, own);
  if (causes[0].kind == "order") return "The order of messages can explain it.";
  return causes[0].kind == "input" ? "An input can explain it." : "A result of the MPI library can explain it.";
}

}  // namespace

Run::Run(const recording::Recording& recorded, symbols::SourceResolver& resolver)
    : recording(&recorded), name(printable(recorded.path().string())), history(recorded, resolver) {
  HistoryWriter writer(history);
  for (const int number : recorded.ranks()) {
    const recording::RecordedRank rank = recorded.rank(number);
    if (rank.journal_path()) writer.read(rank, resolver);
  }
}

std::string contrast_values(std::string_view signature, std::string_view one, std::string_view other, const Run& first,
                            const Run& second) {
  std::array readers = {ValueReader(signature, one), ValueReader(signature, other)};
  for (size_t element = 0;; ++element) {
    const std::array values = {readers[0].next(), readers[1].next()};
    if (values[0].empty() || values[1].empty()) return "";
    if (values[0] == values[1] || readers[0].text() == readers[1].text()) continue;
    return fmt::format("{} {} is {} in {}, and {} in {}", signature.empty() ? "byte" : "element", element,
                       readers[0].text(), first.name, readers[1].text(), second.name);
  }
}

Comparison compare_runs(Run& one, Run& other) {
  const int size = one.recording->job().size;
  if (size != other.recording->job().size) {
    throw Error("{} has {} ranks and {} has {}; compare two runs of one job", one.name, size, other.name,
                other.recording->job().size);
  }
  Comparison result;
  std::vector<Parting> partings;
  std::vector<int> compared;
  for (const History::Rank& rank : one.history.ranks) {
    const int index = other.history.find(rank.rank);
    if (index < 0) continue;
    compared.push_back(rank.rank);
    if (auto parting = find_parting({{{&one, &rank}, {&other, &other.history.ranks[index]}}}))
      partings.push_back(*parting);
  }
  if (compared.empty())
    throw Error("{} and {} have no rank with a journal in common; record the same ranks in both", one.name, other.name);
  if (const RankSet absent = RankSet::all(size).without(compared); absent.size() > 0) {
    result.unknown.push_back(
        fmt::format("What {} did, for want of a journal in both. The runs may part there first.", absent.name()));
  }
  for (const Run* run : {&one, &other}) {
    if (std::ranges::any_of(run->history.ranks, &History::Rank::lacks_digests)) {
      result.unknown.push_back(
          fmt::format("Whether the data differs: {} is of a format that keeps no digests for this.", run->name));
    }
    if (std::ranges::any_of(run->history.ranks, &History::Rank::is_cut_short)) {
      result.unknown.push_back(fmt::format("What came after a journal of {} was full.", run->name));
    }
  }
  if (partings.empty()) {
    result.verdict = "The runs are the same: each rank sent the same data from the same lines, and ended alike.";
    return result;
  }
  const Parting& first = earliest(partings);
  result.first = describe_parting(first);
  result.causes = find_causes(first.places[0], first.places[1]);
  result.verdict = verdict_of(first, result.causes);
  return result;
}

}  // namespace mpirr::analysis
