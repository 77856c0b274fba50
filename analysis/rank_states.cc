#include "analysis/rank_states.h"

#include <algorithm>
#include <unordered_map>

#include "analysis/rank_set.h"
#include "base/error.h"
#include "base/text.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kMostLacksNamed = 3;

// Collects ranks, which come in ascending order, under equal keys.
template <typename Group>
class Grouper {
 public:
  // Returns the index of the rank's group.
  size_t add(int rank, const std::string& key, Group group) {
    const auto [entry, is_new] = indices_.try_emplace(key, groups_.size());
    if (is_new) groups_.push_back(std::move(group));
    std::vector<int>& ranks = groups_[entry->second].ranks;
    if (ranks.empty() || ranks.back() != rank) ranks.push_back(rank);
    return entry->second;
  }

  std::vector<Group> take() { return std::move(groups_); }

 private:
  std::unordered_map<std::string, size_t> indices_;
  std::vector<Group> groups_;
};

const symbols::SourceLocation* main_thread_location(const RankSurvey& rank) {
  return rank.threads.empty() ? nullptr : rank.threads.front().program_location();
}

RankState state_of(const RankSurvey& rank) {
  if (!rank.waits.empty() && rank.journal == RankSurvey::Journal::kWhole) {
    const Wait& wait = rank.waits.front();
    return {.text = fmt::format("{}{}{}", wait.is_polling ? "polling with " : "", wait.call.describe(),
                                rank.all_threads_wait ? "" : ", with another thread outside MPI"),
            .call = std::string(wait.call.function),
            .location = wait.call.location};
  }
  if (is_starting(rank)) return {.text = "at the PMI barrier of MPI's start-up"};

  const bool has_exited = rank.recorded.ended_itself() && rank.recorded.ending() == Ending{};
  if (rank.journal == RankSurvey::Journal::kPartial) return {.text = has_exited ? "exited with status 0" : "not known"};
  if (!has_exited) return {.text = describe_place_outside_mpi(rank), .location = main_thread_location(rank)};
  if (rank.journal == RankSurvey::Journal::kAbsent) return {.text = "exited with status 0, without MPI_Init"};
  return {.text = has_quit(rank) ? "exited with status 0, without MPI_Finalize" : "exited with status 0"};
}

std::string name_peers(const OpenOperation& operation, const std::string& absent) {
  if (operation.kind == Operation::Kind::kCollective)
    return absent.empty() ? "a matching collective" : absent + " to join";
  const std::string peer = operation.peer == format::kAnySource ? "any rank" : fmt::format("rank {}", operation.peer);
  const std::string tag = operation.tag == format::kAnyTag ? "any tag" : fmt::format("tag {}", operation.tag);
  if (operation.kind == Operation::Kind::kSend) return fmt::format("{} to receive its message with {}", peer, tag);
  return fmt::format("a message from {} with {}", peer, tag);
}

std::string name_lack(const JobSurvey& job, const Lack& lack) {
  if (lack.operation == nullptr) return lack.absent + " to reach the start-up barrier";
  const OpenOperation& operation = *lack.operation;
  std::string text = name_peers(operation, lack.absent);
  const std::string communicator = job.name_context(operation.communicator->identity);
  if (communicator != "MPI_COMM_WORLD") text += " on " + communicator;
  if (operation.call.number != lack.wait->call.number) text += fmt::format(" ({})", operation.call.describe());
  return text;
}

std::string name_lacks(const JobSurvey& job, const std::vector<Lack>& lacks) {
  std::string text = name_lack(job, lacks[0]);
  for (size_t i = 1; i < std::min(lacks.size(), kMostLacksNamed); ++i) {
    const bool is_either = lacks[i].wait != lacks[i - 1].wait || lacks[i].wait->kind == format::CallKind::kCompleteAny;
    text += (is_either ? ", or " : ", and ") + name_lack(job, lacks[i]);
  }
  return lacks.size() > kMostLacksNamed ? fmt::format("{}, among {}", text, lacks.size()) : text;
}

// A collective is taken to await a state if it awaits one of the first few of its ranks.
void link_states(const JobSurvey& job, const Waits& waits, std::vector<RankState>& states) {
  constexpr size_t kMostTried = 64;
  std::unordered_map<int, size_t> state_of_rank;
  std::vector<int> tried;
  for (size_t i = 0; i < states.size(); ++i) {
    for (const int rank : states[i].ranks) state_of_rank[rank] = i;
    if (i < kMostTried)
      tried.insert(tried.end(), states[i].ranks.begin(),
                   states[i].ranks.begin() + std::min(states[i].ranks.size(), kMostTried));
  }
  std::set<std::tuple<size_t, uint64_t, uint64_t>> seen;
  for (const auto& [rank, lacks] : waits.lacks) {
    const size_t own = state_of_rank.at(rank);
    for (const Lack& lack : lacks) {
      const OpenOperation* operation = lack.operation;
      if (operation == nullptr || operation->communicator == nullptr) continue;
      if (state_of_rank.contains(operation->peer)) states[own].awaits.insert(state_of_rank[operation->peer]);
      if (operation->kind != Operation::Kind::kCollective ||
          !seen.emplace(own, operation->context, operation->position).second)
        continue;
      for (const int other : tried) {
        const bool is_member =
            operation->communicator->local.rank_of(other) || operation->communicator->remote.rank_of(other);
        if (is_member && !job.collectives.has_begun(other, operation->context, operation->position))
          states[own].awaits.insert(state_of_rank[other]);
      }
    }
  }
}

}  // namespace

std::string name_ranks_briefly(const std::vector<int>& ranks) { return RankSet(ranks).name(); }

std::string describe_place_outside_mpi(const RankSurvey& rank) {
  const symbols::SourceLocation* location = main_thread_location(rank);
  const std::string at = location == nullptr ? "" : " at " + location->describe();
  if (!rank.last_call) return fmt::format("outside MPI{}, before MPI_Init", at);
  return fmt::format("outside MPI{}, after {}", at, rank.last_call->describe());
}

std::vector<RankState> fold_states(const JobSurvey& job, const Waits& waits, const std::vector<Failure>& failures) {
  std::unordered_map<int, const Failure*> failed;
  for (const Failure& failure : failures) failed[failure.rank->rank()] = &failure;

  Grouper<RankState> states;
  std::vector<Grouper<Remark>> remarks;
  for (const RankSurvey& rank : job.ranks) {
    const auto failure = failed.find(rank.rank());
    const RankState state = failure == failed.end()
                                ? state_of(rank)
                                : RankState{.text = failure->second->how, .location = failure->second->location};
    const size_t index = states.add(
        rank.rank(), state.text + (state.location != nullptr ? state.location->describe_callers() : ""), state);
    remarks.resize(std::max(remarks.size(), index + 1));
    if (const auto lacks = waits.lacks.find(rank.rank()); lacks != waits.lacks.end() && failure == failed.end()) {
      const std::string text = name_lacks(job, lacks->second);
      remarks[index].add(rank.rank(), text, {.text = text});
    }
  }
  std::vector<RankState> folded = states.take();
  for (size_t i = 0; i < folded.size(); ++i) folded[i].waits = remarks[i].take();
  link_states(job, waits, folded);
  return folded;
}

std::vector<SharedStack> fold_stacks(const JobSurvey& job) {
  Grouper<SharedStack> stacks;
  for (const RankSurvey& rank : job.ranks) {
    for (const ThreadStack& thread : rank.threads) {
      std::string key = thread.is_main ? "main" : "";
      for (const Frame& frame : thread.frames) key += '\n' + frame.describe();
      stacks.add(rank.rank(), key, {.is_main = thread.is_main, .frames = thread.frames});
    }
  }
  return stacks.take();
}

}  // namespace mpirr::analysis
