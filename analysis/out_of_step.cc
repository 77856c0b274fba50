#include "analysis/out_of_step.h"

#include <fmt/format.h>

#include "analysis/rank_states.h"
#include "base/text.h"
#include "format/journal_encoding.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kMostContexts = 16;
constexpr size_t kMostOddGroups = 4;
constexpr size_t kLongestSlip = 16;
constexpr size_t kLongestComparison = 512;

struct Slip {
  size_t position = 0;
  int64_t extra = 0;  // Calls that the odd ones made there, or left out if negative. 0 if they only went another way.
};

// The sites of a member's collectives.
class Steps {
 public:
  Steps(const History& history, int rank, uint32_t context) : history_(&history), rank_(rank), context_(context) {
    each([&](const Event& join) { sites_.push_back(join.site); });
  }

  [[nodiscard]] size_t size() const { return sites_.size(); }
  [[nodiscard]] uint64_t key(size_t position) const { return history_->sites.program_key(sites_[position]); }
  [[nodiscard]] CallPlace place(size_t position) const {
    CallPlace found{rank_, 0, sites_[position]};
    size_t passed = 0;
    each([&](const Event& join) { found.call = passed++ == position ? join.call : found.call; });
    return found;
  }

 private:
  template <typename Visit>
  void each(Visit visit) const {
    History::Cursor cursor(*history_, history_->ranks[history_->find(rank_)]);
    for (; const Event* event = cursor.get(); cursor.advance()) {
      if (event->kind == Event::Kind::kJoin && event->context == context_) visit(*event);
    }
  }

  const History* history_;
  int rank_;
  uint32_t context_;
  std::vector<SiteId> sites_;
};

// Sound programs meet from different lines too, as a root and the others do. So a pair of lines is suspect only the
// first time, and only if leaving out a few calls there makes all that follows agree, or if nothing agrees any more.
std::optional<Slip> find_slip(const Steps& odd, const Steps& usual) {
  std::set<std::pair<uint64_t, uint64_t>> accepted;
  const auto agree = [&](size_t own, size_t other) {
    return odd.key(own) == usual.key(other) || accepted.contains({odd.key(own), usual.key(other)});
  };
  const auto agree_from = [&](size_t own, size_t other) {
    if (own >= odd.size() || other >= usual.size()) return false;
    const size_t length = std::min({odd.size() - own, usual.size() - other, kLongestComparison});
    for (size_t i = 0; i < length; ++i) {
      if (!agree(own + i, other + i)) return false;
    }
    return true;
  };
  std::optional<Slip> parting;
  for (size_t position = 0; position < std::min(odd.size(), usual.size()); ++position) {
    if (odd.key(position) == usual.key(position)) parting.reset();
    if (agree(position, position)) continue;
    for (size_t length = 1; length <= kLongestSlip; ++length) {
      if (agree_from(position + length, position)) return Slip{position, static_cast<int64_t>(length)};
      if (agree_from(position, position + length)) return Slip{position, -static_cast<int64_t>(length)};
    }
    if (!parting) parting = {position};
    accepted.emplace(odd.key(position), usual.key(position));
  }
  return parting;
}

// Members whose collectives came from the same lines, as far as all of them got. The largest group comes first.
std::vector<std::vector<int>> group_members(const History& history, uint32_t number) {
  const History::Context& context = history.contexts[number];
  const uint64_t length = std::ranges::min(context.joins);
  std::map<uint64_t, std::vector<int>> by_hash;
  for (const int rank : context.ranks) {
    const Steps steps(history, rank, number);
    uint64_t hash = 0;
    for (size_t position = 0; position < length; ++position) hash = hash * format::kGoldenRatio + steps.key(position);
    by_hash[hash].push_back(rank);
  }
  std::vector<std::vector<int>> groups;
  groups.reserve(by_hash.size());
  for (auto& [hash, ranks] : by_hash) groups.push_back(std::move(ranks));
  std::ranges::sort(groups, {}, [](const std::vector<int>& group) { return std::pair(-std::ssize(group), group[0]); });
  return groups;
}

std::string describe_slip(const Slip& slip) {
  const std::string calls =
      std::abs(slip.extra) == 1 ? "one collective" : fmt::format("{} collectives", std::abs(slip.extra));
  if (slip.extra == 0) return "They never called one from the same line again.";
  return fmt::format("With {} {} there, all that follows would agree.", calls, slip.extra > 0 ? "fewer" : "more");
}

}  // namespace

std::optional<Finding> find_out_of_step(const JobSurvey& job, const History& history, Findings& findings) {
  std::optional<Finding> best;
  size_t examined = 0;
  for (uint32_t number = 0; number < history.contexts.size() && examined < kMostContexts; ++number) {
    const History::Context& context = history.contexts[number];
    const auto mismatch = job.collectives.first_mismatches().find(context.identity);
    const bool has_mismatch = mismatch != job.collectives.first_mismatches().end();
    const auto [fewest, most] = std::ranges::minmax(context.joins);
    if (fewest == 0 || (fewest == most && !has_mismatch)) continue;
    ++examined;
    const std::vector<std::vector<int>> groups = group_members(history, number);
    const Steps usual(history, groups[0][0], number);
    for (size_t i = 1; i < std::min(groups.size(), kMostOddGroups + 1); ++i) {
      const Steps odd(history, groups[i][0], number);
      const std::optional<Slip> slip = find_slip(odd, usual);
      if (!slip) continue;
      const bool is_mismatch = has_mismatch && mismatch->second == slip->position;
      const bool explains_counts = slip->extra != 0 && slip->extra == static_cast<int64_t>(odd.size() - usual.size());
      const bool is_sure = is_mismatch || explains_counts;
      if (best && (best->is_error() || !is_sure)) continue;
      const CallPlace place = odd.place(slip->position);
      best = {"out-of-step",
              is_sure ? Finding::Severity::kError : Finding::Severity::kNote,
              {groups[i].begin(), groups[i].end()},
              place.rank,
              place.call,
              &findings.sites().location(place.site),
              fmt::format("The ranks went out of step at collective {} on {}: {} called {}, and {} {}. {}{}",
                          slip->position + 1, job.name_context(context.identity), name_ranks_briefly(groups[i]),
                          findings.sites().describe(place.site), name_ranks_briefly(groups[0]),
                          findings.sites().describe(usual.place(slip->position).site),
                          is_mismatch && slip->extra == 0 ? "These do not match." : describe_slip(*slip),
                          is_sure ? "" : " It may be innocent.")};
    }
  }
  return best;
}

// Its calls that change a file's structure are collective, but call no MPI function, and so cannot be compared.
std::optional<Finding> find_parting_in_hdf5(const JobSurvey& job) {
  std::map<std::string_view, std::vector<int>> by_function;
  for (const RankSurvey& rank : job.ranks) {
    if (rank.waits.empty() || rank.waits[0].kind != format::CallKind::kCollective) continue;
    const PlacedCall& call = rank.waits[0].call;
    if (call.location->callee.starts_with("h5py") || file_name(call.location->module).starts_with("libhdf5")) {
      by_function[call.function].push_back(rank.rank());
    }
  }
  if (by_function.size() < 2) return std::nullopt;
  const auto [odd, usual] =
      std::ranges::minmax_element(by_function, {}, [](const auto& one) { return one.second.size(); });
  const PlacedCall& call = job.find(odd->second[0])->waits[0].call;
  return Finding{
      "hdf5",
      Finding::Severity::kNote,
      {odd->second.begin(), odd->second.end()},
      odd->second[0],
      call.number,
      call.location,
      fmt::format("HDF5 has sent {} into {}, and {} into {}, at {}. It does so when a call that changes the file's "
                  "structure, such as create_dataset or H5Dcreate, was not made alike by all. Those call no MPI "
                  "function: look for one that only {} made or left out.",
                  name_ranks_briefly(odd->second), odd->first, name_ranks_briefly(usual->second), usual->first,
                  call.location->describe_with_callers(), name_ranks_briefly(odd->second))};
}

}  // namespace mpirr::analysis
