#include "analysis/messages.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "analysis/operations.h"
#include "analysis/rank_journal.h"
#include "base/text.h"

namespace mpirr::analysis {
namespace {

// The sends, or the receives, of one channel.
struct ChannelSide {
  // Threads may take turns, but calls that overlap in time reach MPI in an order that nobody knows.
  void note_call(const Operation& operation) {
    const bool overlaps = operation.begun.start_ns < latest.end_ns && latest.start_ns < operation.begun.end_ns;
    is_racy = is_racy || (overlaps && operation.thread != latest_thread);
    latest = operation.begun;
    latest_thread = operation.thread;
  }

  struct Entry {
    uint64_t call;   // The one that began it.
    uint64_t order;  // As in Operation.
    size_t index;    // Into the sends or the messages, or kNoIndex.
  };
  static constexpr size_t kNoIndex = SIZE_MAX;

  void sort() {
    std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.call, entry.order); });
  }

  std::vector<Entry> entries;
  recording::CallStamp latest;
  uint32_t latest_thread = 0;
  bool is_racy = false;
};

class Matcher final : OperationListener {
 public:
  void read(const recording::RecordedRank& rank) {
    if (!has_journal(rank)) return;
    rank_ = rank.start.rank;
    const recording::JournalReader journal(journal_path(rank));
    OperationReader operations(journal, *this);
    operations.read_to_end();
    for (const Operation& receive : operations.open_receives()) add_open_receive(receive);
  }

  // In the order of reception, and as yet without their sends.
  [[nodiscard]] const std::vector<Message>& received() const { return messages_; }

  std::vector<Message> match() && {
    for (auto& [channel, receives] : receives_) {
      ChannelSide& sends = sends_[channel];
      sends.sort();
      receives.sort();
      for (size_t i = 0; i < std::min(sends.entries.size(), receives.entries.size()); ++i) {
        if (receives.entries[i].index == ChannelSide::kNoIndex) continue;
        Message& message = messages_[receives.entries[i].index];
        message.sent = sent_[sends.entries[i].index];
        message.certain = message.certain && !sends.is_racy && !receives.is_racy;
      }
    }
    return std::move(messages_);
  }

 private:
  void begun(Operation& operation, const recording::CallRecord& /*by*/) override {
    if (operation.kind != Operation::Kind::kSend) return;
    ChannelSide& side = sends_[operation.channel(rank_)];
    side.note_call(operation);
    side.entries.push_back({operation.begun.number, operation.order, sent_.size()});
    sent_.push_back({operation.begun.number, operation.begun.start_ns, operation.thread, rank_});
  }

  void finished(const Operation& operation, const recording::CallRecord& by,
                const recording::Completion& completion) override {
    if (operation.kind == Operation::Kind::kSend && completion.cancelled) {
      std::erase_if(sends_[operation.channel(rank_)].entries,
                    [&](const ChannelSide::Entry& entry) { return entry.order == operation.order; });
    }
    if (operation.kind != Operation::Kind::kReceive || !completion.matched || completion.cancelled) return;
    const MessageChannel channel = operation.channel(rank_, *completion.matched);
    if (channel.sender == kUnknownPeer) return;
    ChannelSide& side = receives_[channel];
    side.note_call(operation);
    side.entries.push_back({operation.begun.number, operation.order, messages_.size()});
    messages_.push_back({.sent = {.rank = channel.sender},
                         .received = {by.number, std::max(by.end_ns, by.start_ns + 1) - 1, by.thread, rank_},
                         .posted = operation.begun.number,
                         .bytes = completion.matched->bytes,
                         .tag = channel.tag});
  }

  // A receive that never finished still comes before later ones.
  void add_open_receive(const Operation& receive) {
    const MessageChannel wanted = receive.channel(rank_);
    if (wanted.sender != recording::kAnySource && wanted.tag != recording::kAnyTag) {
      receives_[wanted].entries.push_back({receive.begun.number, receive.order, ChannelSide::kNoIndex});
      return;
    }
    if (!wildcards_seen_.insert(wanted).second) return;
    const auto end = receives_.lower_bound({.receiver = rank_ + 1});
    for (auto side = receives_.lower_bound({.receiver = rank_}); side != end; ++side) {
      if (!accepts(wanted, side->first)) continue;
      for (const ChannelSide::Entry& entry : side->second.entries) {
        if (entry.order > receive.order && entry.index != ChannelSide::kNoIndex) messages_[entry.index].certain = false;
      }
    }
  }

  int rank_ = 0;
  std::map<MessageChannel, ChannelSide> sends_;
  std::map<MessageChannel, ChannelSide> receives_;
  std::set<MessageChannel> wildcards_seen_;
  std::vector<MessageEnd> sent_;
  std::vector<Message> messages_;
};

// Finds the first of a rank's collectives that `is_wanted` accepts.
class CollectiveFinder final : OperationListener {
 public:
  struct Found {
    std::string function;
    uint64_t call, context, position;
    int root;  // A world rank, or negative.
  };

  explicit CollectiveFinder(std::function<bool(const Operation&)> is_wanted) : is_wanted_(std::move(is_wanted)) {}

  std::optional<Found> find(const recording::Recording& recording, int rank) && {
    if (!std::ranges::binary_search(recording.ranks(), rank) || !has_journal(recording.rank(rank))) return std::nullopt;
    const recording::JournalReader journal(journal_path(recording.rank(rank)));
    for (OperationReader operations(journal, *this); !found_ && operations.next() != nullptr;) continue;
    return found_;
  }

 private:
  void begun(Operation& operation, const recording::CallRecord& by) override {
    if (operation.kind != Operation::Kind::kCollective || !is_wanted_(operation)) return;
    found_ = {std::string(by.function), by.number, operation.context, operation.position,
              operation.communicator->peers().world_rank(by.root.value_or(-1))};
  }

  std::function<bool(const Operation&)> is_wanted_;
  std::optional<Found> found_;
};

}  // namespace

std::vector<Message> match_messages(const recording::Recording& recording, const std::vector<int>& ranks) {
  Matcher matcher;
  for (const int rank : ranks) matcher.read(recording.rank(rank));
  return std::move(matcher).match();
}

std::vector<Message> messages_received(const recording::Recording& recording, int rank) {
  Matcher matcher;
  matcher.read(recording.rank(rank));
  return matcher.received();
}

Message match_message(const recording::Recording& recording, int rank, size_t index) {
  Matcher matcher;
  matcher.read(recording.rank(rank));
  const int sender = matcher.received().at(index).sent.rank;
  if (sender != rank && std::ranges::binary_search(recording.ranks(), sender)) matcher.read(recording.rank(sender));
  return std::move(matcher).match()[index];
}

std::optional<CollectiveSource> collective_source(const recording::Recording& recording, int rank, uint64_t call) {
  const auto own =
      CollectiveFinder([&](const Operation& each) { return each.begun.number == call; }).find(recording, rank);
  if (!own) return std::nullopt;
  CollectiveSource source{own->function};
  const bool spreads = contains(own->function, "cast") || contains(own->function, "catter");
  if (!spreads || own->root < 0 || own->root == rank) return source;
  source.root = own->root;
  const auto is_same = [&](const Operation& each) {
    return each.context == own->context && each.position == own->position;
  };
  if (const auto roots = CollectiveFinder(is_same).find(recording, own->root)) source.call = roots->call;
  return source;
}

}  // namespace mpirr::analysis
