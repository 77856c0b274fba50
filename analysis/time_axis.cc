#include "analysis/time_axis.h"

#include <algorithm>

#include "analysis/rank_journal.h"

namespace mpirr::analysis {
namespace {

constexpr uint64_t kLatestStart = uint64_t{1} << 62;

// Clocks that drift apart have no solution, so the search for one must be cut off.
constexpr size_t kMostRounds = 64;

struct Clock {
  size_t host;
  int64_t start_ns;
};

// The least delay for each host by which no message arrives before it was sent.
std::vector<int64_t> host_delays(size_t hosts, const std::map<int, Clock>& clocks, const MatchedMessages& messages) {
  std::map<std::pair<size_t, size_t>, int64_t> leads;
  messages.for_each([&](const Message& message) {
    if (message.sent.call == 0 || !message.certain) return;
    const Clock& from = clocks.at(message.sent.rank);
    const Clock& to = clocks.at(message.received.rank);
    if (from.host == to.host) return;
    const int64_t lead =
        from.start_ns - to.start_ns + static_cast<int64_t>(message.sent.time_ns - message.received.time_ns);
    int64_t& greatest = leads.try_emplace({from.host, to.host}, lead).first->second;
    greatest = std::max(greatest, lead + 1);
  });
  std::vector<int64_t> delays(hosts);
  for (size_t round = 0; round < std::min(hosts, kMostRounds); ++round) {
    for (const auto& [pair, lead] : leads)
      delays[pair.second] = std::max(delays[pair.second], delays[pair.first] + lead);
  }
  return delays;
}

}  // namespace

std::map<int, uint64_t> starts_on_axis(const recording::Recording& recording, const std::vector<int>& ranks,
                                       const MatchedMessages& messages) {
  std::map<std::string, size_t> hosts;
  std::map<int, Clock> clocks;
  for (const int number : ranks) {
    const recording::RecordedRank rank = recording.rank(number);
    if (!rank.journal_path()) continue;
    const uint64_t start = format::JournalReader(journal_path(rank)).header().start_unix_ns;
    clocks[number] = {hosts.try_emplace(rank.start.host, hosts.size()).first->second,
                      static_cast<int64_t>(std::min(start, kLatestStart))};
  }
  const std::vector<int64_t> delays = host_delays(hosts.size(), clocks, messages);
  int64_t earliest = INT64_MAX;
  for (auto& [rank, clock] : clocks) earliest = std::min(earliest, clock.start_ns += delays[clock.host]);
  std::map<int, uint64_t> starts;
  for (const auto& [rank, clock] : clocks) starts[rank] = static_cast<uint64_t>(clock.start_ns - earliest);
  return starts;
}

}  // namespace mpirr::analysis
