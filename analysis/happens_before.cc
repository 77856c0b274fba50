#include "analysis/happens_before.h"

#include <algorithm>
#include <deque>

#include "format/journal_encoding.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kEventsOfAllCursors = (16 << 20) / sizeof(Event);
constexpr int kStepsPerTurn = 64;  // So that a rank which need not wait does not run far ahead.

template <typename Item>
class SlotPool {
 public:
  Item& take() {
    if (free_.empty()) free_.push_back(&items_.emplace_back()), items_.back().slot = items_.size() - 1;
    Item& item = *free_.back();
    free_.pop_back();
    return item;
  }
  void give_back(Item& item) { free_.push_back(&item); }

 private:
  std::deque<Item> items_;
  std::vector<Item*> free_;
};

struct LiveDelivery : Delivery {
  LiveDelivery* next = nullptr;  // In its channel.
  int users = 0;                 // Its channel, and each end that has yet to complete it.
};

struct LiveMeeting : Meeting {
  size_t gone = 0;
  bool has_root = false;  // A member that only gives.
  size_t searched = 0;    // The members before this one have joined, or never will.
  std::vector<int> sleepers;
};

// An operation that a rank has begun. It has neither pointer if it needs nobody.
struct Begun {
  Step step;
  LiveDelivery* delivery = nullptr;
  LiveMeeting* meeting = nullptr;
};

struct Walker {
  History::Cursor cursor;
  std::unordered_map<uint64_t, Begun> open;  // By the index of its event.
  std::optional<Begun> awaited;
  Step done;  // The step that completes that.
  bool is_asleep = false;
  bool is_released = false;
  bool has_ended = false;
  size_t open_wildcards = 0;
  std::vector<Step> lost_wildcards;  // Never seen to match, so that later receives are not certain.
  uint64_t search = 0;               // The last search for a cycle that came here.
};

struct ChannelHash {
  size_t operator()(const MessageChannel& channel) const {
    using format::kGoldenRatio;
    return ((channel.context * kGoldenRatio + channel.receiver) * kGoldenRatio + channel.sender) * kGoldenRatio +
           channel.tag;
  }
};

class Walk {
 public:
  Walk(const History& history, std::initializer_list<Observer*> observers) : history_(&history), observers_(observers) {
    const size_t piece_length = std::min<size_t>(kEventsOfAllCursors / (history.ranks.size() + 1) + 16, 4096);
    walkers_.reserve(history.ranks.size());
    for (const History::Rank& rank : history.ranks) {
      ready_.push_back(static_cast<int>(walkers_.size()));
      walkers_.push_back({{history, rank, piece_length}});
    }
  }

  void run() {
    while (!ready_.empty() || release_one()) {
      const int rank = ready_.front();
      ready_.pop_front();
      if (!take_turn(rank)) return;
    }
    tell_of_leftovers();
  }

 private:
  struct Channel {
    LiveDelivery* first = nullptr;  // All are sends, or all receives.
    LiveDelivery* last = nullptr;
  };
  struct Series {
    std::vector<uint64_t> joins;   // So far, by member.
    std::vector<uint64_t> totals;  // Sorted.
    std::unordered_map<uint64_t, LiveMeeting*> meetings;
  };

  template <typename Method, typename... Arguments>
  void tell(Method method, const Arguments&... arguments) {
    for (Observer* observer : observers_) (observer->*method)(arguments...);
  }

  bool take_turn(int rank) {
    Walker& walker = walkers_[rank];
    for (int steps = 0; steps < kStepsPerTurn; ++steps) {
      if (walker.awaited && !complete(rank)) return true;
      const Event* event = walker.cursor.get();
      if (event == nullptr) return walker.has_ended = true;
      const Step step{*event, history_->ranks[rank].rank, rank, walker.cursor.index()};
      walker.cursor.advance();
      if (!std::ranges::all_of(observers_, [&](Observer* observer) { return observer->reached(step); })) return false;
      walker.done = step;
      if (step.kind == Event::Kind::kDone) {
        if (auto begun = walker.open.extract(step.digest)) walker.awaited = begun.mapped();
        continue;
      }
      const Begun begun = step.kind == Event::Kind::kJoin ? join(step) : post(step);
      step.is(Event::kBlocks) ? void(walker.awaited = begun) : void(walker.open.emplace(step.index, begun));
    }
    ready_.push_back(rank);
    return true;
  }

  Begun post(const Step& step) {
    Walker& own = walkers_[step.rank_index];
    const bool sends = step.kind == Event::Kind::kSend;
    if (!sends && !step.is(Event::kIsUnseen) && (step.peer == format::kAnySource || step.tag == format::kAnyTag)) {
      own.lost_wildcards.push_back(step);
      return {step};
    }
    if (step.is(Event::kIsUnseen) || history_->find(step.peer) < 0) return {step};
    const auto place = channels_
                           .try_emplace(sends ? MessageChannel{step.peer, step.rank, step.context, step.tag}
                                              : MessageChannel{step.rank, step.peer, step.context, step.tag})
                           .first;
    Channel& channel = place->second;
    const bool matches = channel.first != nullptr && channel.first->send.has_value() != sends;
    LiveDelivery& delivery = matches ? *channel.first : deliveries_.take();
    if (!matches) {
      delivery.send.reset(), delivery.receive.reset();
      delivery.is_certain = true;
      delivery.next = nullptr;
      delivery.users = 2;
      (channel.first == nullptr ? channel.first : channel.last->next) = &delivery;
      channel.last = &delivery;
    } else if ((channel.first = delivery.next) == nullptr) {
      channels_.erase(place);
    }
    (sends ? delivery.send : delivery.receive) = step;
    delivery.is_certain &= !history_->ranks[step.rank_index].has_threads && (sends || own.lost_wildcards.empty());
    if (sends) tell(&Observer::sent, delivery);
    if (is_wildcard(step)) ++own.open_wildcards;
    if (matches) {
      if (is_wildcard(*delivery.receive)) --walkers_[delivery.receive->rank_index].open_wildcards;
      tell(&Observer::matched, delivery);
      wake((sends ? delivery.receive : delivery.send)->rank_index);
    }
    return {step, &delivery};
  }

  static bool is_wildcard(const Step& step) { return step.is(Event::kAnySource) || step.is(Event::kAnyTag); }

  Begun join(const Step& step) {
    Series& series = series_[step.context];
    if (series.totals.empty()) {
      series.totals = history_->contexts[step.context].joins;
      series.joins.resize(series.totals.size());
      std::ranges::sort(series.totals);
    }
    const uint64_t position = series.joins[step.peer]++;
    LiveMeeting*& meeting = series.meetings[position];
    if (meeting == nullptr) {
      meeting = &meetings_.take();
      const size_t expected = series.totals.end() - std::ranges::upper_bound(series.totals, position);
      *meeting = {{meeting->slot, position, 0, expected}};
    }
    ++meeting->joined;
    meeting->has_root |= step.is(Event::kGives) && !step.is(Event::kTakes);
    tell(&Observer::joined, *meeting, step);
    if (meeting->joined == meeting->expected) {
      for (const int sleeper : meeting->sleepers) wake(sleeper);
    }
    return {step, nullptr, meeting};
  }

  [[nodiscard]] bool is_met(const Walker& walker) const {
    const auto& [step, delivery, meeting] = *walker.awaited;
    if (walker.is_released || step.is(Event::kIsBuffered) || walker.done.is(Event::kIsUnseen)) return true;
    if (meeting != nullptr) return meeting->joined == meeting->expected;
    return delivery == nullptr || (delivery->send && delivery->receive) ||
           walkers_[history_->find(step.peer)].has_ended;
  }

  // False if the rank has to wait.
  bool complete(int rank) {
    Walker& walker = walkers_[rank];
    const auto& [step, delivery, meeting] = *walker.awaited;
    if (!is_met(walker)) {
      if (meeting != nullptr) meeting->sleepers.push_back(rank);
      walker.is_asleep = true;
      return false;
    }
    if (meeting != nullptr) {
      if (!walker.done.is(Event::kIsUnseen)) tell(&Observer::left, *meeting, step, walker.done);
      if (++meeting->gone == meeting->expected) {
        series_[step.context].meetings.erase(meeting->position);
        meetings_.give_back(*meeting);
      }
    } else if (delivery != nullptr) {
      const bool sends = step.kind == Event::Kind::kSend;
      if (delivery->send) tell(sends ? &Observer::send_completed : &Observer::received, *delivery, walker.done);
      if (--delivery->users == 0) deliveries_.give_back(*delivery);
    }
    walker.awaited.reset();
    walker.is_released = false;
    return true;
  }

  void wake(int rank) {
    if (std::exchange(walkers_[rank].is_asleep, false)) ready_.push_back(rank);
  }

  int awaited_rank(const Begun& begun) {
    if (begun.meeting == nullptr) return history_->find(begun.step.peer);
    const History::Context& context = history_->contexts[begun.step.context];
    const std::vector<uint64_t>& joins = series_[begun.step.context].joins;
    size_t& member = begun.meeting->searched;
    while (joins[member] > begun.meeting->position || context.joins[member] <= begun.meeting->position) ++member;
    return history_->find(context.ranks[member]);
  }

  // When all are asleep. False if all have ended instead.
  bool release_one() {
    while (first_unended_ < walkers_.size() && walkers_[first_unended_].has_ended) ++first_unended_;
    if (first_unended_ == walkers_.size()) return false;
    std::erase_if(path_, [&](int rank) { return walkers_[rank].has_ended; });
    int rank = path_.empty() ? static_cast<int>(first_unended_) : path_.back();
    path_.clear();
    for (++searches_; !walkers_[rank].has_ended && std::exchange(walkers_[rank].search, searches_) != searches_;) {
      path_.push_back(rank);
      rank = awaited_rank(*walkers_[rank].awaited);
    }
    int released = path_.back();
    if (!walkers_[rank].has_ended) {
      const std::span cycle(std::ranges::find(path_, rank), path_.end());
      if (std::ranges::all_of(cycle, [&](int member) { return is_firm(member); })) tell_of_cycle(cycle);
      released = *std::ranges::min_element(cycle, {}, [&](int member) { return need(*walkers_[member].awaited); });
    }
    walkers_[released].is_released = true;
    wake(released);
    return true;
  }

  // How sure it is that the real library did not complete the operation yet.
  static int need(const Begun& begun) {
    const Step& step = begun.step;
    if (step.kind == Event::Kind::kSend) return step.is(Event::kIsSynchronous) ? 3 : 0;
    if (step.kind == Event::Kind::kReceive) return 4;
    if (!step.is(Event::kTakes)) return 0;
    return !step.is(Event::kGives) && begun.meeting->has_root ? 1 : 2;
  }

  // Another thread, a poll or a wildcard may have got the rank or its peer further in another way.
  [[nodiscard]] bool is_firm(int rank) const {
    const Walker& walker = walkers_[rank];
    const Step& step = walker.awaited->step;
    if (history_->ranks[rank].has_threads || walker.done.is(Event::kIsLoose) || step.is(Event::kIsLoose)) return false;
    if (step.kind != Event::Kind::kSend) return !is_wildcard(step) && walker.lost_wildcards.empty();
    const Walker& receiver = walkers_[history_->find(step.peer)];
    return receiver.open_wildcards == 0 && receiver.lost_wildcards.empty();
  }

  void tell_of_cycle(std::span<const int> cycle) {
    std::vector<Step> steps;
    for (const int member : cycle) steps.push_back(walkers_[member].awaited->step);
    tell(&Observer::would_deadlock, std::span<const Step>(steps));
  }

  void tell_of_leftovers() {
    std::vector<std::pair<MessageChannel, const LiveDelivery*>> firsts;
    for (const auto& [key, channel] : channels_) {
      if (channel.first->send) firsts.emplace_back(key, channel.first);
    }
    std::ranges::sort(firsts);
    for (const auto& [key, first] : firsts) {
      const std::vector<Step>& lost = walkers_[history_->find(key.receiver)].lost_wildcards;
      const auto taker = std::ranges::find_if(lost, [&, &message = key](const Step& step) {
        return accepts({step.rank, step.peer, step.context, step.tag}, message);
      });
      tell(&Observer::never_received, *first, taker != lost.end() ? &*taker : nullptr);
    }
  }

  const History* history_;
  std::vector<Observer*> observers_;
  std::vector<Walker> walkers_;
  std::deque<int> ready_;
  std::unordered_map<MessageChannel, Channel, ChannelHash> channels_;
  std::unordered_map<uint32_t, Series> series_;
  SlotPool<LiveDelivery> deliveries_;
  SlotPool<LiveMeeting> meetings_;
  size_t first_unended_ = 0;
  uint64_t searches_ = 0;
  std::vector<int> path_;  // Of the last search, near whose end the next one begins.
};

}  // namespace

void walk(const History& history, std::initializer_list<Observer*> observers) { Walk(history, observers).run(); }

}  // namespace mpirr::analysis
