#include "analysis/waits.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "analysis/rank_set.h"
#include "analysis/wait_graph.h"

namespace mpirr::analysis {
namespace {

// MPI may or may not make a standard send, or a collective such as MPI_Bcast, wait for its peers. A job that was
// ended while it ran well has ranks inside such calls, so they count as waiting only after this time.
constexpr std::chrono::milliseconds kSurelyBlocked(100);

class WaitAnalysis {
 public:
  WaitAnalysis(const JobSurvey& job, const Unmatched& unmatched, const std::map<uint64_t, Mismatch>& mismatches)
      : job_(&job), unmatched_(&unmatched), mismatches_(&mismatches), free_(graph_.add(Needs::kAll)) {}

  Waits run() && {
    for (const RankSurvey& rank : job_->ranks) {
      if (is_starting(rank)) most_pmi_barriers_ = std::max(most_pmi_barriers_, rank.pmi_barriers);
    }
    for (const RankSurvey& rank : job_->ranks) add_rank(rank);
    graph_.solve();
    find_roots();
    find_awaited();
    return std::move(result_);
  }

 private:
  using Node = WaitGraph::Node;
  using Needs = WaitGraph::Needs;

  // A collective, or start-up, that some ranks have not reached.
  struct Meeting {
    Node node;
    std::string absent;  // As in Lack.
    size_t departed;     // How many of the absent have left MPI.
  };

  // A rank in MPI_Init waits for the ranks that are not there yet. Those that are behind may only be slow.
  [[nodiscard]] bool is_late_to_start(const RankSurvey& rank) const {
    if (rank.last_call || rank.journal == RankSurvey::Journal::kPartial) return false;
    return rank.pmi_barriers < most_pmi_barriers_ || !is_starting(rank);
  }

  [[nodiscard]] bool is_blocked(const RankSurvey& rank) const {
    return is_starting(rank) ? !is_late_to_start(rank) : rank.all_threads_wait;
  }

  [[nodiscard]] bool is_gone(int rank) const { return job_->knows(rank) && has_left(*job_->find(rank)); }

  // Only these get nodes. The others, of which there may be millions, are all alike: free.
  [[nodiscard]] std::vector<int> known_among(const RankSet& set) const {
    std::vector<int> known;
    for (const auto [first, end] : set.ranges()) {
      auto rank = std::ranges::lower_bound(job_->ranks, first, {}, &RankSurvey::rank);
      for (; rank != job_->ranks.end() && rank->rank() < end; ++rank) {
        if (job_->knows(rank->rank())) known.push_back(rank->rank());
      }
    }
    return known;
  }

  Node rank_node(int number) {
    const auto [entry, is_new] = rank_nodes_.try_emplace(number);
    if (is_new) {
      const bool is_free = !job_->knows(number) || !(is_gone(number) || is_blocked(*job_->find(number)));
      entry->second = graph_.add(is_free ? Needs::kAll : Needs::kAny);
      node_ranks_[entry->second] = number;
    }
    return entry->second;
  }

  Node dead_end(std::vector<int> blamed) {
    const Node node = graph_.add(Needs::kAny);
    blamed_[node] = std::move(blamed);
    return node;
  }

  void add_rank(const RankSurvey& rank) {
    if (!job_->knows(rank.rank()) || has_left(rank)) return;
    std::vector<Node> ways_on;
    if (!is_starting(rank)) {
      for (const Wait& wait : rank.waits) ways_on.push_back(wait_node(rank.rank(), wait));
    } else if (!is_late_to_start(rank)) {
      ways_on.push_back(startup().node);
      if (!startup().absent.empty()) result_.lacks[rank.rank()] = {{.absent = startup().absent}};
    }
    waits_.insert(waits_.end(), ways_on.begin(), ways_on.end());
    if (!is_blocked(rank)) return;
    for (const Node way_on : ways_on) graph_.connect(rank_node(rank.rank()), way_on);
  }

  Node wait_node(int rank, const Wait& wait) {
    std::vector<std::pair<Lack, Node>> lacks;
    for (const OpenOperation& operation : wait.operations) {
      Lack lack{&wait, &operation};
      const Node node = operation_node(rank, lack);
      if (node != free_) lacks.emplace_back(lack, node);
    }
    const bool needs_any = wait.kind == format::CallKind::kCompleteAny;
    if (needs_any && (lacks.empty() || lacks.size() < wait.operations.size())) return free_;

    // If something else explains the wait, its standard sends may well have been buffered.
    const auto may_be_buffered = [](const auto& lack) {
      const OpenOperation& operation = *lack.first.operation;
      return operation.kind == Operation::Kind::kSend && operation.send_mode != format::SendMode::kSynchronous;
    };
    if (!needs_any && !std::ranges::all_of(lacks, may_be_buffered)) std::erase_if(lacks, may_be_buffered);

    const Node node = graph_.add(needs_any ? Needs::kAny : Needs::kAll);
    for (const auto& [lack, needed] : lacks) {
      graph_.connect(node, needed);
      result_.lacks[rank].push_back(lack);
    }
    return node;
  }

  Node operation_node(int rank, Lack& lack) {
    const OpenOperation& operation = *lack.operation;
    if (operation.kind == Operation::Kind::kOpaque) return free_;
    if (operation.is_uncounted) return uncounted_node(lack);
    if (operation.kind == Operation::Kind::kCollective) return collective_node(rank, lack);
    if (operation.kind == Operation::Kind::kSend) {
      if (operation.send_mode == format::SendMode::kBuffered) return free_;
      if (operation.send_mode != format::SendMode::kSynchronous && lack.wait->duration < kSurelyBlocked) return free_;
    }
    if (operation.peer == format::kAnySource) {
      return unmatched_->is_met(rank, operation) ? free_ : any_sender_node(*operation.communicator, rank);
    }
    return job_->knows(operation.peer) && unmatched_->is_met(rank, operation) ? free_ : rank_node(operation.peer);
  }

  // It may be met at any moment. Still, a call that has long waited for one transfer alone waits for that.
  Node uncounted_node(const Lack& lack) {
    const OpenOperation& operation = *lack.operation;
    const bool is_lacked = operation.kind != Operation::Kind::kCollective && lack.wait->operations.size() == 1 &&
                           lack.wait->duration >= kSurelyBlocked;
    if (!is_lacked) return free_;
    const Node node = graph_.add(Needs::kAny);
    graph_.connect(node, free_);
    if (operation.peer != format::kAnySource) graph_.connect(node, rank_node(operation.peer));
    return node;
  }

  // Ranks that have left are not to blame for a message that anybody might have sent.
  Node any_sender_node(const format::Communicator& communicator, int rank) {
    const auto [entry, is_new] = any_sender_nodes_.try_emplace(&communicator);
    if (is_new) {
      entry->second = graph_.add(Needs::kAny);
      const std::vector<int> peers = known_among(RankSet({&communicator.peers()}, job_->size));
      if (std::ssize(peers) < communicator.peers().size()) graph_.connect(entry->second, free_);
      for (const int peer : peers) {
        if (!is_gone(peer)) graph_.connect(entry->second, rank_node(peer));
      }
    }
    const Node self = rank_node(rank);  // First, since a new node moves the lists of the others.
    const std::vector<Node>& senders = graph_.needed_by(entry->second);
    return senders.empty() || (senders.size() == 1 && senders[0] == self) ? dead_end({rank}) : entry->second;
  }

  template <typename HasArrived>
  Meeting add_meeting(const RankSet& members, HasArrived has_arrived, Needs needs = Needs::kAll) {
    std::vector<int> arrived;
    std::vector<int> late;
    for (const int rank : known_among(members)) (has_arrived(rank) ? arrived : late).push_back(rank);
    const auto departed = std::ranges::count_if(late, [&](int rank) { return is_gone(rank); });
    const Node node = graph_.add(needs);
    for (const int rank : late) graph_.connect(node, rank_node(rank));

    const RankSet absent = members.without(arrived);
    const bool is_certain = absent.size() == late.size();
    if (!is_certain) graph_.connect(node, free_);
    const std::string name = absent.size() == 0 ? "" : absent.name() + (is_certain ? "" : " (unless already there)");
    return {node, name, static_cast<size_t>(departed)};
  }

  const Meeting& startup() {
    const auto has_arrived = [&](int rank) { return !is_late_to_start(*job_->find(rank)); };
    if (!startup_) startup_ = add_meeting(RankSet::all(job_->size), has_arrived);
    return *startup_;
  }

  const Meeting& meeting_of(const OpenOperation& collective) {
    const std::pair key(collective.context, collective.position);
    if (const auto known = meetings_.find(key); known != meetings_.end()) return known->second;
    const RankSet members({&collective.communicator->local, &collective.communicator->remote}, job_->size);
    const auto has_arrived = [&](int rank) { return job_->collectives.has_begun(rank, key.first, key.second); };
    const bool needs_some = collective.pattern == Pattern::kNeighbours;
    return meetings_[key] = add_meeting(members, has_arrived, needs_some ? Needs::kAny : Needs::kAll);
  }

  Node collective_node(int rank, Lack& lack) {
    const OpenOperation& collective = *lack.operation;
    const Meeting& meeting = meeting_of(collective);
    lack.absent = meeting.absent;
    const bool all_are_there = meeting.absent.empty();
    const bool is_blocked_in_it = lack.wait->duration >= kSurelyBlocked;

    if (const auto found = mismatches_->find(collective.context); found != mismatches_->end()) {
      const Mismatch& mismatch = found->second;
      // MPI may let mismatched calls through, and hang in a later one.
      const bool hangs_later = collective.position > mismatch.position && all_are_there && is_blocked_in_it;
      if (collective.position == mismatch.position || hangs_later) {
        const auto [entry, is_new] = mismatch_nodes_.try_emplace(collective.context);
        return is_new ? entry->second = dead_end(mismatch.odd_ranks) : entry->second;
      }
    }
    const bool synchronises = collective.pattern == Pattern::kBarrier || collective.pattern == Pattern::kAllNeedAll;
    if (all_are_there || !(synchronises || is_blocked_in_it)) return free_;

    // Where most members have finished without a collective, those that call it are the odd ones.
    const size_t members = collective.communicator->local.size() + collective.communicator->remote.size();
    return 2 * meeting.departed > members ? dead_end({rank}) : meeting.node;
  }

  void find_roots() {
    std::vector<Node> stuck;
    for (const auto& [rank, node] : rank_nodes_) {
      if (!graph_.is_stuck(node) || is_gone(rank)) continue;
      stuck.push_back(node);
      result_.stuck.insert(rank);
    }
    std::set<int> out_of_step;
    for (const std::vector<Node>& root : graph_.roots(stuck)) {
      std::vector<int> ranks;
      for (const Node node : root) {
        if (const auto rank = node_ranks_.find(node); rank != node_ranks_.end()) ranks.push_back(rank->second);
      }
      std::ranges::sort(ranks);
      if (root.size() > 1) {
        result_.cycles.push_back(std::move(ranks));
      } else {
        result_.gone.insert(ranks.begin(), ranks.end());
        out_of_step.insert(blamed_[root[0]].begin(), blamed_[root[0]].end());
      }
    }
    std::ranges::sort(result_.cycles);
    result_.out_of_step.assign(out_of_step.begin(), out_of_step.end());
  }

  void find_awaited() {
    const std::set<Node> reached = graph_.reached_from(waits_, /*only_stuck=*/false);
    for (const auto& [rank, node] : rank_nodes_) {
      if (reached.contains(node) && !graph_.is_stuck(node) && !result_.lacks.contains(rank))
        result_.awaited.insert(rank);
    }
  }

  const JobSurvey* job_;
  const Unmatched* unmatched_;
  const std::map<uint64_t, Mismatch>* mismatches_;
  WaitGraph graph_;
  Node free_;
  int most_pmi_barriers_ = 0;
  std::vector<Node> waits_;
  std::map<int, Node> rank_nodes_;
  std::unordered_map<Node, int> node_ranks_;
  std::unordered_map<Node, std::vector<int>> blamed_;  // By dead end.
  std::unordered_map<const format::Communicator*, Node> any_sender_nodes_;
  std::unordered_map<uint64_t, Node> mismatch_nodes_;
  std::optional<Meeting> startup_;
  std::map<std::pair<uint64_t, uint64_t>, Meeting> meetings_;  // By context and position.
  Waits result_;
};

}  // namespace

bool has_left(const RankSurvey& rank) {
  return rank.finalizes || (rank.recorded.ended_itself() && rank.recorded.ending().signal == 0 && rank.waits.empty() &&
                            !rank.waits_at_pmi_barrier);
}

bool is_starting(const RankSurvey& rank) {
  const auto initialises = [](const Wait& wait) { return wait.kind == format::CallKind::kInit; };
  return !rank.last_call && (rank.waits_at_pmi_barrier || std::ranges::any_of(rank.waits, initialises));
}

Waits analyse_waits(const JobSurvey& job, const Unmatched& unmatched, const std::map<uint64_t, Mismatch>& mismatches) {
  return WaitAnalysis(job, unmatched, mismatches).run();
}

}  // namespace mpirr::analysis
