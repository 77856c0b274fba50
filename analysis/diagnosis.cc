#include "analysis/diagnosis.h"

#include <algorithm>
#include <array>
#include <set>

#include "analysis/gaps.h"
#include "analysis/inspection.h"
#include "analysis/rank_set.h"
#include "analysis/rank_states.h"
#include "base/error.h"
#include "base/text.h"
#include "format/journal_limits.h"

namespace mpirr::analysis {

using recording::EndedBy;

namespace {

std::map<uint64_t, Mismatch> mismatches_in(const JobSurvey& job, symbols::SourceResolver& resolver) {
  std::vector<const recording::RecordedRank*> ranks;
  for (const RankSurvey& rank : job.ranks) {
    if (rank.journal == RankSurvey::Journal::kWhole) ranks.push_back(&rank.recorded);
  }
  return find_mismatches(job.collectives, ranks, resolver);
}

// "rank 1 waits" or "ranks 1-2 wait"
std::string ranks_that(const std::vector<int>& ranks, std::string_view singular, std::string_view plural) {
  return fmt::format("{} {}", name_ranks_briefly(ranks), ranks.size() == 1 ? singular : plural);
}

// By the size of the events of a few ranks, since a rank's count includes the polls that take no room.
uint64_t estimate_calls(const recording::Recording& recording) try {
  constexpr uint64_t kBytesPerCall = 14;
  const std::vector<int>& ranks = recording.ranks();
  uint64_t bytes = 0;
  for (const size_t third : {0, 1, 2}) {
    const std::optional<fs::path> path = recording.rank(ranks.at(ranks.size() * third / 3)).journal_path();
    if (path) bytes += format::JournalReader(*path).header().end - format::kFirstRecordOffset;
  }
  return bytes / 3 / kBytesPerCall * ranks.size();
} catch (const Error&) {
  return 0;  // The survey tells of it.
}

class Diagnostician {
 public:
  Diagnostician(const recording::Recording& recording, Diagnosis& diagnosis, bool is_thorough)
      : recording_(&recording),
        result_(&diagnosis),
        job_(recording, *diagnosis.resolver,
             is_thorough ? diagnosis.inspection->listeners() : std::vector<CallListener*>()),
        unmatched_(job_),
        mismatches_(mismatches_in(job_, *diagnosis.resolver)),
        waits_(analyse_waits(job_, unmatched_, mismatches_)),
        failures_(find_failures(job_)) {}

  void run(const fs::path& name) {
    if (job_.ranks.empty()) throw Error("{}", job_.gaps.begin()->first);
    const bool has_failed = !failures_.empty() && (failures_[0].cause != Cause::kKilled || !is_deadlock());
    if (has_failed) {
      explain_failure(failures_[0]);
    } else if (is_deadlock()) {
      explain_deadlock();
    } else {
      explain_ending();
    }
    list_unreceived(!has_failed);
    result_->culprits.assign(culprits_.begin(), culprits_.end());
    result_->states = fold_states(job_, waits_, failures_);
    result_->stacks = fold_stacks(job_);
    for (const auto& [context, mismatch] : mismatches_)
      result_->mismatches.emplace_back(mismatch).communicator = job_.name_context(context);
    result_->damage = job_.damage;
    list_unknowns();
    suggest_command(name);
    result_->inspection->conclude(job_, unmatched_, has_failed ? failures_.data() : nullptr, *result_);
    fit_to_leads(name);
  }

 private:
  [[nodiscard]] bool is_deadlock() const { return !waits_.stuck.empty(); }

  template <typename Predicate>
  [[nodiscard]] std::vector<int> ranks_where(Predicate predicate) const {
    std::vector<int> ranks;
    for (const RankSurvey& rank : job_.ranks) {
      if (predicate(rank)) ranks.push_back(rank.rank());
    }
    return ranks;
  }

  [[nodiscard]] std::vector<int> ranks_ended_by(EndedBy ended_by) const {
    return ranks_where(
        [&](const RankSurvey& rank) { return rank.recorded.end && rank.recorded.end->ended_by == ended_by; });
  }

  void explain_failure(const Failure& first) {
    const int rank = first.rank->rank();
    result_->cause = first.cause;
    culprits_ = {rank};
    result_->failure = {rank, first.rank->recorded.ending(), first.location,
                        first.crash != nullptr ? first.crash->frames : std::vector<Frame>()};
    const bool has_callers = first.crash == nullptr && first.location != nullptr && first.location->caller != nullptr;
    for (const auto* frame = has_callers ? first.location : nullptr; frame != nullptr; frame = frame->caller) {
      result_->failure->stack.push_back({frame});
    }
    result_->summary = fmt::format("Rank {} {}.", rank, first.how);
    if (first.crash != nullptr && first.crash->is_in_recorder) {
      result_->summary +=
          " The fault was in mpirr's code, not the program's: either mpirr has a bug, or it was given a bad pointer or"
          " damaged memory. Compare a run without it.";
    }

    std::vector<int> later;
    for (const Failure& failure : std::span(failures_).subspan(1)) later.push_back(failure.rank->rank());
    std::ranges::sort(later);
    if (!later.empty()) result_->summary += fmt::format(" Then {} failed too.", name_ranks_briefly(later));
    std::vector<int> killed = ranks_ended_by(EndedBy::Launcher);
    std::erase_if(killed, [&](int other) { return other == rank || std::ranges::binary_search(later, other); });
    if (!killed.empty()) result_->summary += fmt::format(" The launcher then killed {}.", name_ranks_briefly(killed));

    // The failure may be a watchdog's answer to these.
    for (const std::vector<int>& cycle : waits_.cycles) {
      if (std::ranges::binary_search(cycle, rank)) continue;
      if (result_->cycles.empty()) {
        result_->summary +=
            fmt::format(" Apart from that, {}.", ranks_that(cycle, "waits for itself", "wait for each other"));
      }
      result_->cycles.push_back(cycle);
    }
  }

  void explain_deadlock() {
    result_->cause = Cause::kDeadlock;
    result_->cycles = waits_.cycles;
    std::vector<std::string> reasons;
    const auto blame = [&](const std::vector<int>& ranks, std::string_view singular, std::string_view plural) {
      culprits_.insert(ranks.begin(), ranks.end());
      if (!ranks.empty()) reasons.push_back(ranks_that(ranks, singular, plural));
    };
    std::vector<int> in_cycles;
    for (const std::vector<int>& cycle : waits_.cycles) in_cycles.insert(in_cycles.end(), cycle.begin(), cycle.end());
    std::ranges::sort(in_cycles);
    blame(in_cycles, "waits for itself", "wait for each other");

    // Any of the ranks that quit may be the one that a wildcard receive waits for.
    blame(ranks_where([&](const RankSurvey& rank) { return has_quit(rank) || waits_.gone.contains(rank.rank()); }),
          "has finished, and is still waited for", "have finished, and are still waited for");
    if (mismatches_.empty()) {
      blame(waits_.out_of_step, "waits for ranks that have finished", "wait for ranks that have finished");
    } else {
      blame(waits_.out_of_step, "called a collective that does not match", "called collectives that do not match");
    }
    result_->summary = fmt::format("Deadlock: {}.", join(reasons, "; "));
  }

  // Nobody failed, and no wait was hopeless.
  void explain_ending() {
    const auto conclude = [&](Cause cause, std::string summary) {
      result_->cause = cause;
      result_->summary = std::move(summary);
    };
    const std::vector<int> unclosed = ranks_where([](const RankSurvey& rank) { return !rank.recorded.end; });
    if (std::ranges::any_of(job_.ranks, [](const RankSurvey& rank) { return rank.recorded.running; })) {
      conclude(Cause::kRunning, "The job is still running.");
    } else if (!ranks_ended_by(EndedBy::Timeout).empty()) {
      conclude(Cause::kTimeout, "The job ran into its --timeout.");
    } else if (const std::vector<int> full = ranks_ended_by(EndedBy::SizeLimit); !full.empty()) {
      return conclude(Cause::kKilled, fmt::format("mpirr ended the job: the rr trace of {} had no more room.",
                                                  name_ranks_briefly(full)));
    } else if (const std::vector<int> lost = ranks_ended_by(EndedBy::LostRr); !lost.empty()) {
      return conclude(Cause::kKilled, fmt::format("rr died, and took {} with it.", name_ranks_briefly(lost)));
    } else if (!ranks_ended_by(EndedBy::Launcher).empty()) {
      conclude(Cause::kKilled, "The launcher killed the job, or was itself killed; no recorded rank had failed.");
    } else if (!unclosed.empty()) {
      conclude(Cause::kKilled, "The job was killed together with mpirr, or still runs on another host.");
    } else {
      const std::vector<int> quit = ranks_where(has_quit);
      return conclude(
          Cause::kOk,
          "Every recorded rank exited with status 0." +
              (quit.empty() ? ""
                            : fmt::format(" The launcher may count it a failure that {} never called MPI_Finalize.",
                                          name_ranks_briefly(quit))));
    }
    blame_stragglers();
    const std::vector<int> busy =
        ranks_where([](const RankSurvey& rank) { return rank.last_call && !rank.is_long_silent && !has_left(rank); });
    if (result_->cause == Cause::kTimeout && !busy.empty()) {
      result_->summary += fmt::format(" The time may simply have been too short: {} making progress.",
                                      ranks_that(busy, "was still", "were still"));
    }
  }

  void blame_stragglers() {
    const bool some_have_left =
        std::ranges::any_of(job_.ranks, [](const RankSurvey& rank) { return has_left(rank) && !has_quit(rank); });
    const bool some_have_exited =
        std::ranges::any_of(job_.ranks, &recording::RecordedRank::ended_itself, &RankSurvey::recorded);
    const std::vector<int> late = ranks_where([&](const RankSurvey& rank) {
      if (!job_.knows(rank.rank()) || !rank.is_long_silent) return false;
      if (has_left(rank)) return rank.waits.empty() && !rank.recorded.ended_itself() && some_have_exited;
      // Ranks in MPI_Finalize wait for all the others.
      const bool holds_up_the_end = some_have_left && rank.waits.empty();
      return holds_up_the_end || waits_.awaited.contains(rank.rank());
    });
    if (late.empty()) return;
    culprits_.insert(late.begin(), late.end());
    const RankSurvey& first = *job_.find(late[0]);
    result_->summary += fmt::format(" Others wait for {}", name_ranks_briefly(late));
    if (std::ranges::any_of(job_.ranks, &RankSurvey::waits_at_pmi_barrier) && !first.last_call) {
      result_->summary += ", which never reached the PMI barrier.";
    } else {
      result_->summary += late.size() == 1 && first.waits.empty()
                              ? fmt::format(", which is {}.", describe_place_outside_mpi(first))
                              : ".";
    }
  }

  // Messages are on their way in any job that is cut short, so only those that never would be received are listed.
  void list_unreceived(bool may_blame) {
    const std::set<int> roots = culprits_;
    bool has_named_one = false;
    for (const auto& [channel, balance] : unmatched_.messages()) {
      UnreceivedMessages messages{channel.sender,
                                  channel.receiver,
                                  channel.tag,
                                  "",
                                  static_cast<uint64_t>(balance.surplus),
                                  balance.last_bytes,
                                  std::string(balance.last_send.function),
                                  balance.last_send.location,
                                  balance.last_send.number};
      const bool is_stuck = waits_.stuck.contains(channel.receiver);
      const RankSurvey& receiver = *job_.find(channel.receiver);
      if (may_blame && (is_stuck || receiver.is_long_silent)) find_near_miss(channel, messages);
      if (!receiver.finalizes && !(may_blame && is_stuck) && messages.near_miss.empty()) continue;
      messages.communicator = job_.name_context(channel.context);

      // Either end of a near miss may be the wrong one, unless the sender may yet send what is wanted.
      const bool is_at_root = roots.contains(channel.sender) || roots.contains(channel.receiver);
      if (!messages.near_miss.empty() && is_stuck && is_at_root && has_left(*job_.find(channel.sender))) {
        culprits_.insert({channel.sender, channel.receiver});
        if (!std::exchange(has_named_one, true)) {
          result_->summary += fmt::format(" Rank {} sent rank {} a message with another {}.", channel.sender,
                                          channel.receiver, messages.near_miss);
        }
      }
      result_->unreceived.push_back(std::move(messages));
    }
    std::stable_partition(result_->unreceived.begin(), result_->unreceived.end(),
                          [](const UnreceivedMessages& one) { return !one.near_miss.empty(); });
  }

  void find_near_miss(const MessageChannel& message, UnreceivedMessages& report) const {
    const auto lacks = waits_.lacks.find(message.receiver);
    if (lacks == waits_.lacks.end()) return;
    for (const Lack& lack : lacks->second) {
      const OpenOperation* receive = lack.operation;
      if (receive == nullptr ||
          (receive->kind != Operation::Kind::kReceive && receive->kind != Operation::Kind::kProbe))
        continue;
      report.near_miss = near_miss(receive->channel(message.receiver), message);
      if (report.near_miss.empty()) continue;
      report.wanted = fmt::format(
          "{} asks for {}", receive->call.describe(),
          report.near_miss == "tag" ? fmt::format("tag {}", receive->tag) : job_.name_context(receive->context));
      return;
    }
  }

  void list_unknowns() {
    std::vector<std::string>& unknown = result_->unknown;
    if (const RankSet absent = RankSet::all(job_.size).without(recording_->ranks()); absent.size() > 0) {
      unknown.push_back(fmt::format("What {} did, which {} not recorded. The cause may lie there.", absent.name(),
                                    absent.size() == 1 ? "was" : "were"));
    }
    for (const auto& [gap, ranks] : job_.gaps)
      unknown.push_back(fmt::format("All that {} did: {}.", name_ranks_briefly(ranks), printable(gap)));
    for (std::string& sentence : describe_gaps(job_)) unknown.push_back(std::move(sentence));
    if (!job_.full_journals.empty()) unknown.emplace_back("What errors and races came after a journal was full.");
    if (job_.has_unshared_window)
      unknown.push_back(fmt::format("What the job does when its ranks share memory: {}.", format::kUnsharedWindowNote));
    const std::vector<int> unclosed =
        ranks_where([](const RankSurvey& rank) { return !rank.recorded.end && !rank.recorded.running; });
    if (!unclosed.empty())
      unknown.push_back(fmt::format("How {} ended: the recording was never closed.", name_ranks_briefly(unclosed)));

    const std::vector<int> polling = ranks_where([&](const RankSurvey& rank) {
      return waits_.stuck.contains(rank.rank()) && std::ranges::any_of(rank.waits, &Wait::is_polling);
    });
    if (result_->cause == Cause::kDeadlock && !polling.empty()) {
      unknown.push_back(fmt::format("Whether {} would have stopped polling and gone on.", name_ranks_briefly(polling)));
    }
    if (result_->cause == Cause::kOk) return;
    for (const std::string& problem : job_.source_problems)
      unknown.push_back(fmt::format("Some source lines: {}.", problem));
  }

  void fit_to_leads(const fs::path& name) {
    for (std::vector<Finding>* list : {&result_->findings, &result_->leads}) {
      for (Finding& one : *list) {
        const std::string at = one.kind == "nan" ? " --at nan"
                               : one.call != 0   ? fmt::format(" --at call:{}", one.call)
                                                 : "";
        one.command = fmt::format("mpirr debug {} -r {}{}", shell_quote(name.string()), one.rank, at);
      }
    }
    if (result_->cause == Cause::kOk && !result_->leads.empty()) {
      const auto errors = std::ranges::count_if(result_->findings, &Finding::is_error);
      result_->summary += fmt::format(" But the recording shows {} in the use of MPI.",
                                      errors == 1 ? "an error" : fmt::format("{} errors", errors));
    }
    // The ranks that are ahead of it have sent what belongs to a later round.
    if (const auto lost = std::ranges::find(result_->leads, "lost-operation", &Finding::kind);
        lost != result_->leads.end()) {
      std::erase_if(result_->unreceived,
                    [&](const UnreceivedMessages& one) { return lost->ranks.contains(one.receiver); });
    }
  }

  void suggest_command(const fs::path& name) {
    // One with data needs no rerun, and one that waits shows more than one that has finished.
    const auto merit = [&](const RankSurvey& one) {
      const bool is_culprit = culprits_.contains(one.rank());
      return std::tuple(is_culprit, one.recorded.start.engine != recording::Engine::Order,
                        is_culprit && waits_.lacks.contains(one.rank()));
    };
    const RankSurvey& rank = *std::ranges::max_element(job_.ranks, {}, merit);
    const int number = rank.rank();
    result_->commands_rank = number;
    result_->command = fmt::format("mpirr debug {} -r {}", shell_quote(name.string()), number);
    if (result_->cause == Cause::kOk) return;
    const bool has_crashed = result_->cause == Cause::kSignal;
    result_->command +=
        has_crashed || rank.waits.empty() ? " --at end" : fmt::format(" --at call:{}", rank.waits[0].call.number);
  }

  const recording::Recording* recording_;
  Diagnosis* result_;
  JobSurvey job_;
  Unmatched unmatched_;
  std::map<uint64_t, Mismatch> mismatches_;
  Waits waits_;
  std::vector<Failure> failures_;
  std::set<int> culprits_;
};

}  // namespace

std::string_view cause_name(Cause cause) {
  constexpr std::array kNames = {"ok", "signal", "exit", "abort", "deadlock", "timeout", "killed", "running"};
  return kNames.at(static_cast<size_t>(cause));
}

Diagnosis diagnose(const recording::Recording& recording, const fs::path& name, uint64_t most_calls) {
  Diagnosis diagnosis{.resolver = std::make_unique<symbols::SourceResolver>()};
  diagnosis.inspection = std::make_shared<Inspection>(recording, *diagnosis.resolver);
  const bool is_thorough = most_calls == UINT64_MAX || estimate_calls(recording) <= most_calls;
  Diagnostician(recording, diagnosis, is_thorough).run(name);
  if (!is_thorough) {
    diagnosis.unknown.emplace_back(
        "What errors and races came before the end: the job is so long that only `mpirr check` looks for them.");
  }
  return diagnosis;
}

}  // namespace mpirr::analysis
