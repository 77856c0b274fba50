#include "analysis/gaps.h"

#include <algorithm>
#include <bit>

#include "analysis/rank_set.h"
#include "base/error.h"
#include "format/gap_summary.h"

namespace mpirr::analysis {
namespace {

using Channels = std::map<MessageChannel, ChannelBalance>;

// Messages that nobody has received are nearly always the last that were sent, and their tags' digests tell which.
std::optional<Channels> find_unreceived(Channels::const_iterator first, Channels::const_iterator end,
                                        UntaggedBalance left) {
  constexpr size_t kMostTried = 12;
  constexpr int64_t kMostOfOneTag = 4;
  std::vector<Channels::const_iterator> sends;
  for (auto channel = first; channel != end; ++channel) {
    const int64_t surplus = channel->second.surplus;
    left = {left.surplus + surplus,
            left.tag_digests + static_cast<uint32_t>(surplus) * format::tag_digest(channel->first.tag)};
    sends.insert(sends.end(), std::clamp<int64_t>(surplus, 0, kMostOfOneTag), channel);
  }
  std::ranges::sort(sends, std::greater(), [](const auto& channel) { return channel->second.last_send.number; });
  sends.resize(std::min(sends.size(), kMostTried));

  for (uint32_t subset = 0; subset < 1U << sends.size(); ++subset) {
    if (std::popcount(subset) != left.surplus) continue;
    Channels found;
    uint32_t digests = 0;
    for (size_t i = 0; i < sends.size(); ++i) {
      if ((subset >> i & 1) == 0) continue;
      const auto& [channel, balance] = *sends[i];
      digests += format::tag_digest(channel.tag);
      ++found.try_emplace(channel, ChannelBalance{0, balance.last_send, balance.last_bytes}).first->second.surplus;
    }
    if (digests == left.tag_digests) return found;
  }
  return std::nullopt;
}

void settle_tags(JobSurvey& job) {
  for (auto entry = job.untagged.begin(); entry != job.untagged.end();) {
    const auto [receiver, sender, context, any_tag] = entry->first;
    const auto first = job.channels.lower_bound({receiver, sender, context, INT32_MIN});
    const auto end = job.channels.upper_bound({receiver, sender, context, INT32_MAX});
    std::optional<Channels> unreceived = find_unreceived(first, end, entry->second);
    job.channels.erase(first, end);
    if (unreceived) job.channels.merge(*unreceived);
    // Nothing is claimed of a rank that is not known anyway.
    entry = unreceived || !job.knows(receiver) || !job.knows(sender) ? job.untagged.erase(entry) : std::next(entry);
  }
}

class CountsKnown {
 public:
  explicit CountsKnown(const JobSurvey& job) : job_(job) {
    for (const RankSurvey& rank : job.ranks) {
      if (rank.counted_contexts) forgetful_.push_back(&rank);
    }
  }

  [[nodiscard]] bool are_all() const { return forgetful_.empty() && job_.untagged.empty(); }

  [[nodiscard]] bool of(const MessageChannel& channel) const {
    return of(channel.receiver, channel.context) && of(channel.sender, channel.context) &&
           !job_.untagged.contains({channel.receiver, channel.sender, channel.context, format::kAnyTag});
  }

  bool of(int rank, const Operation& operation) {
    if (operation.kind == Operation::Kind::kOpaque) return true;
    if (operation.kind == Operation::Kind::kCollective) return of_all_members(*operation.communicator);
    if (operation.peer != format::kAnySource) return of(operation.channel(rank));
    const auto is_on_context = [&](const auto& entry) { return entry.first.context == operation.context; };
    return of_all_members(*operation.communicator) &&
           std::none_of(job_.untagged.lower_bound({rank, INT32_MIN}), job_.untagged.lower_bound({rank + 1, INT32_MIN}),
                        is_on_context);
  }

 private:
  [[nodiscard]] bool of(int number, uint64_t context) const {
    const RankSurvey* rank = job_.find(number);
    return rank == nullptr || rank->has_counts_of(context);
  }

  bool of_all_members(const format::Communicator& communicator) {
    const auto lacks_counts = [&](const RankSurvey* rank) {
      return !rank->has_counts_of(communicator.identity) &&
             (communicator.local.rank_of(rank->rank()) || communicator.remote.rank_of(rank->rank()));
    };
    const auto [entry, is_new] = communicators_.try_emplace(&communicator);
    if (is_new) entry->second = std::ranges::none_of(forgetful_, lacks_counts);
    return entry->second;
  }

  const JobSurvey& job_;
  std::vector<const RankSurvey*> forgetful_;
  std::map<const format::Communicator*, bool> communicators_;
};

}  // namespace

void settle_counts(JobSurvey& job) {
  settle_tags(job);
  CountsKnown known(job);
  if (known.are_all()) return;
  std::erase_if(job.channels, [&](const auto& entry) { return !known.of(entry.first); });
  for (RankSurvey& rank : job.ranks) {
    for (Wait& wait : rank.waits) {
      for (OpenOperation& operation : wait.operations) operation.is_uncounted = !known.of(rank.rank(), operation);
    }
  }
}

std::vector<std::string> describe_gaps(const JobSurvey& job) {
  std::vector<std::string> sentences;
  for (const auto& [reason, ranks] : job.full_journals) {
    sentences.push_back(fmt::format(
        "What {} did between the journal's end and the last calls, such as a collective that did not match: {}.",
        RankSet(ranks).name(), reason));
  }
  std::set<int> uncounted;
  for (const auto& [channel, balance] : job.untagged) uncounted.insert(channel.receiver);
  for (const RankSurvey& rank : job.ranks) {
    const auto is_uncounted = [](const Wait& wait) {
      return std::ranges::any_of(wait.operations, &OpenOperation::is_uncounted);
    };
    if ((rank.counted_contexts && rank.counted_contexts->empty()) || std::ranges::any_of(rank.waits, is_uncounted)) {
      uncounted.insert(rank.rank());
    }
  }
  if (!uncounted.empty()) {
    sentences.push_back(fmt::format(
        "Which messages and collectives {} had yet to get, and so whether there was a deadlock: a full journal had no "
        "room for all counts.",
        RankSet(std::vector(uncounted.begin(), uncounted.end())).name()));
  }
  return sentences;
}

}  // namespace mpirr::analysis
