#include "analysis/unmatched.h"

#include <algorithm>

namespace mpirr::analysis {

Unmatched::Unmatched(const JobSurvey& job) {
  for (const auto& entry : job.channels) {
    if (entry.second.surplus > 0 && job.knows(entry.first.receiver)) messages_.insert(messages_.end(), entry);
  }
  // Which message an open wildcard receive took is not known. The choosiest receives choose first, which errs
  // towards finding a wait met.
  const auto wildcards = [](const OpenOperation& receive) {
    return (receive.peer == format::kAnySource ? 1 : 0) + (receive.tag == format::kAnyTag ? 1 : 0);
  };
  for (const RankSurvey& rank : job.ranks) {
    for (int allowed = 0; allowed <= 2; ++allowed) {
      for (const OpenOperation& receive : rank.open_receives) {
        if (wildcards(receive) != allowed) continue;
        const auto message = find_accepted(receive.channel(rank.rank()));
        if (message == messages_.end()) continue;
        met_receives_.emplace(rank.rank(), receive.order);
        if (--messages_[message->first].surplus == 0) messages_.erase(message);
      }
    }
  }
}

Unmatched::Messages::const_iterator Unmatched::find_accepted(const MessageChannel& receive) const {
  const bool from_any = receive.sender == format::kAnySource;
  if (!from_any && receive.tag != format::kAnyTag) return messages_.find(receive);
  const auto first = messages_.lower_bound({receive.receiver, receive.sender});
  const auto last = messages_.lower_bound({receive.receiver, from_any ? INT32_MAX : receive.sender + 1});
  const auto found = std::find_if(first, last, [&](const auto& message) { return accepts(receive, message.first); });
  return found == last ? messages_.end() : found;
}

bool Unmatched::is_met(int rank, const OpenOperation& operation) const {
  if (operation.kind == Operation::Kind::kReceive) return met_receives_.contains({rank, operation.order});
  if (operation.kind == Operation::Kind::kProbe) return find_accepted(operation.channel(rank)) != messages_.end();
  // It is the last sends of a channel that are left over.
  const auto left = messages_.find(operation.channel(rank));
  return left == messages_.end() || operation.later_sends >= static_cast<uint64_t>(left->second.surplus);
}

std::string near_miss(const MessageChannel& receive, const MessageChannel& message) {
  if (accepts(receive, message)) return "";
  if (accepts({receive.receiver, receive.sender, receive.context, message.tag}, message)) return "tag";
  return accepts({receive.receiver, receive.sender, message.context, receive.tag}, message) ? "communicator" : "";
}

}  // namespace mpirr::analysis
