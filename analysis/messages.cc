#include "analysis/messages.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "analysis/operations.h"

namespace mpirr::analysis {
namespace {

// A send or a receive. Sorted, those of one channel stand together, in the order in which they began.
struct Transfer {
  enum class State : uint8_t { kCancelled, kWhole, kOpen };

  static Transfer of(const Operation& operation, const MessageChannel& channel, State state) {
    return {.channel = channel,
            .call = operation.begun.number,
            .order = operation.order,
            .start_ns = operation.begun.start_ns,
            .end_ns = operation.begun.end_ns,
            .thread = operation.thread,
            .state = state};
  }

  bool operator<(const Transfer& other) const {
    return std::tie(channel, call, order, state) < std::tie(other.channel, other.call, other.order, other.state);
  }

  MessageChannel channel;
  uint64_t call;   // The one that began it, to which the times and the thread belong.
  uint64_t order;  // As in Operation.
  uint64_t start_ns;
  uint64_t end_ns;
  uint32_t thread;
  // A send is noted when it begins. If it is then cancelled, it is noted again, and that note sorts first.
  State state;
};

struct Reception : Transfer {
  MessageEnd end;
  uint64_t bytes;
  uint64_t number;  // Among all that finished.
};

// The sends, or the receives, of one channel after the other.
template <typename Record>
class ChannelSide {
 public:
  explicit ChannelSide(const SortedRecords<Record>& records) : records_(records), scout_(records) {}

  [[nodiscard]] const Record* peek() const { return records_.get(); }

  // Moves on to `channel`. Returns whether its order is known: threads may take turns, but calls that overlap in time
  // reach MPI in an order that nobody knows.
  bool enter(const MessageChannel& channel) {
    channel_ = channel;
    while (records_.get() != nullptr && records_.get()->channel < channel) records_.advance();
    while (scout_.get() != nullptr && scout_.get()->channel < channel) scout_.advance();
    bool is_ordered = true;
    for (Transfer latest{}; scout_.get() != nullptr && scout_.get()->channel == channel; scout_.advance()) {
      const Transfer& transfer = *scout_.get();
      const bool overlaps = transfer.start_ns < latest.end_ns && latest.start_ns < transfer.end_ns;
      is_ordered = is_ordered && !(overlaps && transfer.thread != latest.thread);
      latest = transfer;
    }
    return is_ordered;
  }

  // Nothing at the end of the channel.
  std::optional<Record> next() {
    std::optional<uint64_t> cancelled;
    while (records_.get() != nullptr && records_.get()->channel == channel_) {
      const Record record = *records_.get();
      records_.advance();
      if (record.state == Transfer::State::kCancelled) cancelled = record.order;
      if (record.order != cancelled) return record;
    }
    return std::nullopt;
  }

 private:
  typename SortedRecords<Record>::Cursor records_;
  typename SortedRecords<Record>::Cursor scout_;
  MessageChannel channel_;
};

class Matcher {
 public:
  void read(const recording::RecordedRank& rank, Progress* progress) {
    const std::optional<fs::path> path = rank.journal_path();
    if (!path) return;
    rank_ = rank.start.rank;
    const format::JournalReader journal(*path);
    OperationReader operations(journal, std::bind_front(&Matcher::begun, this),
                               std::bind_front(&Matcher::finished, this));
    while (const format::CallRecord* call = operations.next()) {
      if (progress != nullptr) progress->advance(call->repeats);
    }
    for (const Operation& receive : operations.open_receives()) add_open_receive(receive);
  }

  // Calls `found` with each message and its number, channel by channel.
  template <typename Found>
  void match(Found found) {
    sends_.sort();
    receives_.sort();
    ChannelSide sends(sends_);
    ChannelSide receives(receives_);
    while (receives.peek() != nullptr) {
      const MessageChannel channel = receives.peek()->channel;
      const bool sends_are_ordered = sends.enter(channel);
      const bool receives_are_ordered = receives.enter(channel);
      const uint64_t wildcard = first_open_wildcard(channel);
      while (const std::optional<Reception> receive = receives.next()) {
        const std::optional<Transfer> send = sends.next();
        if (receive->state == Transfer::State::kOpen) continue;
        Message message{.sent = {.rank = channel.sender},
                        .received = receive->end,
                        .posted = receive->call,
                        .bytes = receive->bytes,
                        .tag = channel.tag,
                        .certain = receive->order < wildcard && (!send || (sends_are_ordered && receives_are_ordered))};
        if (send) message.sent = {send->call, send->start_ns, send->thread, channel.sender};
        found(receive->number, message);
      }
    }
  }

 private:
  void begun(const Operation& operation, const format::CallRecord& /*by*/) {
    if (operation.kind != Operation::Kind::kSend) return;
    sends_.add(Transfer::of(operation, operation.channel(rank_), Transfer::State::kWhole));
  }

  void finished(const Operation& operation, const format::CallRecord& by, const format::Completion& completion) {
    if (operation.kind == Operation::Kind::kSend && completion.cancelled) {
      sends_.add(Transfer::of(operation, operation.channel(rank_), Transfer::State::kCancelled));
    }
    if (operation.kind != Operation::Kind::kReceive || !completion.matched || completion.cancelled) return;
    const MessageChannel channel = operation.channel(rank_, *completion.matched);
    if (channel.sender == kUnknownPeer) return;
    receives_.add({Transfer::of(operation, channel, Transfer::State::kWhole),
                   {by.number, std::max(by.end_ns, by.start_ns + 1) - 1, by.thread, rank_},
                   completion.matched->bytes,
                   receptions_++});
  }

  // A receive that never finished still comes before later ones.
  void add_open_receive(const Operation& receive) {
    const MessageChannel wanted = receive.channel(rank_);
    if (wanted.sender == format::kAnySource || wanted.tag == format::kAnyTag) {
      open_wildcards_.try_emplace(wanted, receive.order);
    } else {
      receives_.add({Transfer::of(receive, wanted, Transfer::State::kOpen)});
    }
  }

  [[nodiscard]] uint64_t first_open_wildcard(const MessageChannel& channel) const {
    uint64_t first = UINT64_MAX;
    for (const int sender : {channel.sender, format::kAnySource}) {
      for (const int tag : {channel.tag, format::kAnyTag}) {
        const auto found = open_wildcards_.find({channel.receiver, sender, channel.context, tag});
        if (found != open_wildcards_.end()) first = std::min(first, found->second);
      }
    }
    return first;
  }

  int rank_ = 0;
  uint64_t receptions_ = 0;
  SortedRecords<Transfer> sends_;
  SortedRecords<Reception> receives_;
  std::map<MessageChannel, uint64_t> open_wildcards_;  // The order of the first of each kind.
};

struct FoundCollective {
  std::string function;
  uint64_t call, context, position;
  Pattern pattern;
  int root;  // A world rank, or negative.
};

// The first of a rank's collectives that `is_wanted` accepts.
std::optional<FoundCollective> find_collective(const recording::Recording& recording, int rank, auto is_wanted) {
  const auto path =
      std::ranges::binary_search(recording.ranks(), rank) ? recording.rank(rank).journal_path() : std::nullopt;
  if (!path) return std::nullopt;
  const format::JournalReader journal(*path);
  std::optional<FoundCollective> found;
  OperationReader operations(journal, [&](const Operation& each, const format::CallRecord& by) {
    if (each.kind != Operation::Kind::kCollective || !is_wanted(each)) return;
    const int root = each.communicator->peers().world_rank(by.root.value_or(-1));
    found = {std::string(by.function), by.number, each.context, each.position, each.pattern, root};
  });
  while (!found && operations.next() != nullptr) continue;
  return found;
}

}  // namespace

MatchedMessages::MatchedMessages(const recording::Recording& recording, const std::vector<int>& ranks,
                                 Progress* progress) {
  Matcher matcher;
  for (const int rank : ranks) matcher.read(recording.rank(rank), progress);
  matcher.match([&](uint64_t number, const Message& message) { entries_.add({number, message}); });
  entries_.sort();
}

std::vector<Message> messages_received(const recording::Recording& recording, int rank) {
  std::vector<Message> messages;
  MatchedMessages(recording, {rank}).for_each([&](const Message& message) { messages.push_back(message); });
  return messages;
}

Message match_message(const recording::Recording& recording, int rank, size_t index) {
  Message wanted;
  const auto keep = [&](uint64_t number, const Message& message) {
    if (number == index) wanted = message;
  };
  Matcher matcher;
  matcher.read(recording.rank(rank), nullptr);
  matcher.match(keep);
  const int sender = wanted.sent.rank;
  if (sender != rank && std::ranges::binary_search(recording.ranks(), sender)) {
    matcher.read(recording.rank(sender), nullptr);
    matcher.match(keep);
  }
  return wanted;
}

std::optional<CollectiveSource> collective_source(const recording::Recording& recording, int rank, uint64_t call) {
  const auto own = find_collective(recording, rank, [&](const Operation& each) { return each.begun.number == call; });
  if (!own) return std::nullopt;
  CollectiveSource source{own->function, own->pattern};
  if (own->pattern != Pattern::kFromRoot || own->root < 0 || own->root == rank) return source;
  source.root = own->root;
  const auto is_same = [&](const Operation& each) {
    return each.context == own->context && each.position == own->position;
  };
  if (const auto roots = find_collective(recording, own->root, is_same)) source.call = roots->call;
  return source;
}

}  // namespace mpirr::analysis
