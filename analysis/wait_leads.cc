#include "analysis/wait_leads.h"

#include <fmt/format.h>

#include "analysis/rank_set.h"
#include "analysis/rank_states.h"
#include "analysis/waits.h"
#include "base/text.h"

namespace mpirr::analysis {
namespace {

// The lowest that has not joined, among those whose calls are known.
std::optional<int> absent_member(const JobSurvey& job, const OpenOperation& collective) {
  const RankSet members({&collective.communicator->local, &collective.communicator->remote}, job.size);
  for (const auto [first, end] : members.ranges()) {
    for (int member = first; member < end; ++member) {
      if (!job.knows(member) || !job.collectives.has_begun(member, collective.context, collective.position))
        return member;
    }
  }
  return std::nullopt;
}

struct Need {
  const RankSurvey* rank;
  const OpenOperation* operation;
  int of;

  [[nodiscard]] int64_t since_ns() const {
    return rank->start_unix_ns + static_cast<int64_t>(operation->begun.start_ns);
  }
};

std::optional<Need> first_need(const JobSurvey& job, const Unmatched& unmatched, const RankSurvey& rank) {
  for (const std::vector<Wait>* waits : {&rank.waits, &rank.waits_before_abort}) {
    for (const Wait& wait : *waits) {
      for (const OpenOperation& operation : wait.operations) {
        if (operation.kind == Operation::Kind::kOpaque || operation.is_uncounted) continue;
        const int peer = operation.kind == Operation::Kind::kCollective ? absent_member(job, operation).value_or(-1)
                         : unmatched.is_met(rank.rank(), operation)     ? -1
                                                                        : operation.peer;
        if (peer >= 0 && job.knows(peer)) return Need{&rank, &operation, peer};
      }
    }
  }
  return std::nullopt;
}

std::string describe_need(const Need& need) {
  const OpenOperation& operation = *need.operation;
  const std::string part = operation.kind == Operation::Kind::kCollective ? "joined"
                           : operation.kind == Operation::Kind::kSend     ? "received the message of"
                           : operation.tag == format::kAnyTag
                               ? "sent the message for"
                               : fmt::format("sent the message with tag {} for", operation.tag);
  return fmt::format("Rank {} never {} rank {}'s {} at {}.", need.of, part, need.rank->rank(), operation.call.function,
                     operation.call.location->describe_with_callers());
}

}  // namespace

std::optional<Finding> find_awaited_rank(const JobSurvey& job, const Unmatched& unmatched, const RankSurvey& failed) {
  std::vector<Need> chain;
  std::map<int, size_t> passed;
  int next = failed.rank();
  while (passed.emplace(next, chain.size()).second) {
    const std::optional<Need> need = first_need(job, unmatched, *job.find(next));
    if (!need) break;
    chain.push_back(*need);
    next = need->of;
  }
  if (chain.empty()) return std::nullopt;
  // In a cycle, the others wait because of the wait that began first.
  const bool is_cycle = passed[next] < chain.size();
  const auto root = is_cycle ? std::ranges::min_element(chain.begin() + passed[next], chain.end(), {}, &Need::since_ns)
                             : chain.end() - 1;
  const RankSurvey& awaited = *job.find(root->of);
  Finding lead{"awaited-rank",
               Finding::Severity::kNote,
               {failed.rank(), root->rank->rank(), root->of},
               root->of,
               awaited.last_call ? awaited.last_call->number : 0,
               root->operation->call.location,
               describe_need(*root)};
  if (root->rank != &failed) {
    lead.text += fmt::format(" Rank {} was waiting for rank {}{} when it failed.", failed.rank(), root->rank->rank(),
                             root - chain.begin() > 1 ? ", through others," : "");
  }
  if (is_cycle) {
    lead.text += " Of the ranks that wait for each other, this wait began first.";
  } else if (has_left(awaited)) {
    lead.text += fmt::format(" Rank {} had finished.", root->of);
  } else if (awaited.waits.empty()) {
    lead.text +=
        fmt::format(" Rank {} was {}, and may only have been slow.", root->of, describe_place_outside_mpi(awaited));
  }
  return lead;
}

std::optional<Finding> find_held_mutex(const JobSurvey& job) {
  std::optional<Finding> lead;
  for (const RankSurvey& rank : job.ranks) {
    for (const ThreadStack& waiter : rank.threads) {
      const auto owner = std::ranges::find(rank.threads, waiter.mutex_owner, &ThreadStack::thread);
      if (owner == rank.threads.end() || &*owner == &waiter || waiter.program_location() == nullptr) continue;
      const symbols::SourceLocation* held_at = owner->program_location();
      const auto wait = std::ranges::find_if(
          rank.waits, [&](const Wait& one) { return held_at != nullptr && one.call.location->is_same_line(*held_at); });
      // One that waits inside the library is after a mutex of the library's.
      if (wait == rank.waits.end() || (!waiter.frames.empty() && contains(waiter.frames[0].location->function, "MPI_")))
        continue;
      if (!lead) {
        lead = {
            "mutex",
            Finding::Severity::kNote,
            {},
            rank.rank(),
            wait->call.number,
            wait->call.location,
            fmt::format("A thread of rank {} holds a mutex across {} at {}, and another waits for that mutex at {}.",
                        rank.rank(), wait->call.function, wait->call.location->describe_with_callers(),
                        waiter.program_location()->describe())};
      }
      lead->ranks.insert(rank.rank());
    }
  }
  return lead;
}

std::optional<Finding> find_lost_operation(const JobSurvey& job) {
  // A member that computes may hold up a collective that it has joined.
  if (!std::ranges::all_of(job.ranks, [](const RankSurvey& rank) {
        return rank.is_long_silent && (!rank.waits.empty() || has_left(rank));
      })) {
    return std::nullopt;
  }
  std::optional<Finding> lead;
  std::map<std::pair<uint64_t, uint64_t>, bool> have_joined;
  for (const RankSurvey& rank : job.ranks) {
    for (const Wait& wait : rank.waits) {
      for (const OpenOperation& operation : wait.operations) {
        if (operation.kind != Operation::Kind::kCollective || operation.is_uncounted ||
            job.collectives.first_mismatches().contains(operation.context))
          continue;
        const auto [known, is_new] = have_joined.try_emplace({operation.context, operation.position});
        if (is_new) known->second = !absent_member(job, operation);
        if (!known->second) continue;
        if (!lead) {
          lead = {"lost-operation",
                  Finding::Severity::kNote,
                  {},
                  rank.rank(),
                  operation.call.number,
                  operation.call.location,
                  fmt::format("All members joined {} at {} on {}, but it never completed on rank {}. Unless their "
                              "buffers or counts are wrong, the fault is in the MPI library or the network.",
                              operation.call.function, operation.call.location->describe_with_callers(),
                              job.name_context(operation.communicator->identity), rank.rank())};
        }
        lead->ranks.insert(rank.rank());
      }
    }
  }
  return lead;
}

}  // namespace mpirr::analysis
