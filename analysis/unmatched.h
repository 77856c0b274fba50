// Pairs the receives that were open at the end with the messages that were still on their way, and keeps the rest.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>

#include "analysis/survey.h"

namespace mpirr::analysis {

class Unmatched {
 public:
  explicit Unmatched(const JobSurvey& job);

  // Whether a send, receive or probe of `rank` has its counterpart, so that it needs nothing more of another rank.
  [[nodiscard]] bool is_met(int rank, const OpenOperation& operation) const;

  // The messages that no receive was posted for. Their receivers' calls are all known.
  [[nodiscard]] const std::map<MessageChannel, ChannelBalance>& messages() const { return messages_; }

 private:
  using Messages = std::map<MessageChannel, ChannelBalance>;

  [[nodiscard]] Messages::const_iterator find_accepted(const MessageChannel& receive) const;

  Messages messages_;
  std::set<std::pair<int, uint64_t>> met_receives_;  // By rank and Operation::order.
};

// "tag" or "communicator", if a message differs from what a receive asks for in that respect only. Otherwise empty.
std::string near_miss(const MessageChannel& receive, const MessageChannel& message);

}  // namespace mpirr::analysis
