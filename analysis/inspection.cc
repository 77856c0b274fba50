#include "analysis/inspection.h"

#include <fmt/format.h>

#include "analysis/input_leads.h"
#include "analysis/matching_checks.h"
#include "analysis/non_finite.h"
#include "analysis/out_of_step.h"
#include "analysis/rank_states.h"
#include "analysis/wait_leads.h"
#include "base/text.h"

namespace mpirr::analysis {
namespace {

constexpr size_t kMostLeads = 3;

Finding mismatch_finding(const Mismatch& mismatch) {
  constexpr size_t kMostVariantsNamed = 3;
  const auto odd = std::ranges::find_if(mismatch.variants, [&](const Mismatch::Variant& variant) {
    return std::ranges::binary_search(mismatch.odd_ranks, variant.ranks[0]);
  });
  std::vector<std::string> calls;
  std::set<uint32_t> named;
  for (const Mismatch::Variant& variant : mismatch.variants) {
    if (calls.size() == kMostVariantsNamed || !named.insert(variant.signature).second) continue;
    calls.push_back(fmt::format("{} called {} at {}", name_ranks_briefly(variant.ranks), variant.call,
                                variant.location->describe_with_callers()));
  }
  return {"collective-mismatch",
          Finding::Severity::kError,
          {mismatch.odd_ranks.begin(), mismatch.odd_ranks.end()},
          odd->ranks[0],
          odd->number,
          odd->location,
          fmt::format("Collective {} on {} does not match: {}.", mismatch.position + 1, mismatch.communicator,
                      join(calls, "; "))};
}

// What the summary says already is no lead.
bool is_verdict(const Finding& finding) { return finding.kind == "mpi-error" || finding.kind == "deadlock"; }

// Lower is better, and 0 is no lead.
int merit_as_lead(const Finding& finding, const Diagnosis& diagnosis) {
  const bool is_culprits =
      std::ranges::any_of(diagnosis.culprits, [&](int rank) { return finding.ranks.contains(rank); });
  const bool has_hung = diagnosis.cause != Cause::kOk && !diagnosis.failure;
  const std::string_view kind = finding.kind;
  if (is_verdict(finding)) return 0;
  if (diagnosis.cause == Cause::kOk) return finding.is_error() ? 1 : 0;
  if (finding.is_error() && diagnosis.failure && finding.location != nullptr &&
      diagnosis.failure->location != nullptr && finding.location->is_same_line(*diagnosis.failure->location))
    return 1;
  if (kind == "out-of-step") return finding.is_error() ? 2 : has_hung ? 7 : 0;
  if (kind == "mutex" || kind == "lost-operation" || kind == "file" || kind == "hdf5") return 3;
  if (kind == "large-leak") return diagnosis.cause == Cause::kAbort ? 3 : 10;
  if (kind == "nan") return is_culprits && !has_hung ? 4 : 9;
  if (kind == "crossed-race") return is_culprits ? 5 : 9;
  if (kind == "awaited-rank") return 6;
  if (finding.is_error()) return is_culprits ? 7 : 8;
  if (kind == "returned-error") return is_culprits ? 8 : 0;
  if (kind == "infinity") return is_culprits ? 11 : 0;
  return kind == "race" && is_culprits ? 12 : 0;
}

std::vector<Finding> best_leads(std::vector<Finding> leads, const Diagnosis& diagnosis) {
  const auto merit = [&](const Finding& finding) { return merit_as_lead(finding, diagnosis); };
  std::erase_if(leads, [&](const Finding& finding) { return merit(finding) == 0; });
  std::ranges::stable_sort(leads, {}, merit);
  std::vector<Finding> best;
  for (Finding& lead : leads) {
    const bool is_race = lead.kind.ends_with("race");
    const bool repeats = std::ranges::any_of(best, [&](const Finding& other) {
      const bool is_same_call = other.rank == lead.rank && other.call == lead.call;
      return (other.kind == "out-of-step" && is_same_call) || (is_race && other.kind.ends_with("race"));
    });
    if (repeats || best.size() == kMostLeads) continue;
    if (is_race || lead.kind == "large-leak" || lead.kind == "returned-error") lead.text += " It may be innocent.";
    best.push_back(std::move(lead));
  }
  return best;
}

}  // namespace

Inspection::Inspection(const recording::Recording& recording, symbols::SourceResolver& resolver)
    : resolver_(&resolver), history_(recording, resolver) {}

void Inspection::add_final_errors(const JobSurvey& job, const Diagnosis& diagnosis) {
  constexpr auto kError = Finding::Severity::kError;
  for (const Mismatch& mismatch : diagnosis.mismatches) findings_.add(mismatch_finding(mismatch));

  std::map<const symbols::SourceLocation*, Finding> by_line;
  for (const UnreceivedMessages& messages : diagnosis.unreceived) {
    if (!job.find(messages.receiver)->finalizes || job.find(messages.sender)->has_unseen_cancel) continue;
    Finding& finding =
        by_line
            .try_emplace(
                messages.location,
                Finding{
                    "unreceived-message",
                    kError,
                    {},
                    messages.sender,
                    messages.number,
                    messages.location,
                    fmt::format("Rank {}'s {} at {} sent rank {} a message with tag {} on {}, which it never received.",
                                messages.sender, messages.call, messages.location->describe_with_callers(),
                                messages.receiver, messages.tag, messages.communicator),
                    0})
            .first->second;
    finding.ranks.insert({messages.sender, messages.receiver});
    finding.count += messages.count;
  }
  std::vector<Finding> unreceived;
  unreceived.reserve(by_line.size());
  for (auto& [location, finding] : by_line) unreceived.push_back(std::move(finding));
  std::ranges::sort(unreceived, {}, [](const Finding& one) { return std::pair(one.rank, one.call); });
  for (Finding& finding : unreceived) findings_.add(std::move(finding));

  std::vector<int> quit;
  for (const RankSurvey& rank : job.ranks) {
    if (has_quit(rank)) quit.push_back(rank.rank());
  }
  if (quit.empty()) return;
  const PlacedCall& last = *job.find(quit[0])->last_call;
  findings_.add({"no-finalize",
                 kError,
                 {quit.begin(), quit.end()},
                 quit[0],
                 last.number,
                 last.location,
                 fmt::format("Rank {} exited without MPI_Finalize, after {}.", quit[0], last.describe())});
}

void Inspection::conclude(const JobSurvey& job, const Unmatched& unmatched, const Failure* failed,
                          Diagnosis& diagnosis) {
  const RankSurvey& looked_at = *job.find(diagnosis.commands_rank);
  const Wait* wait = looked_at.waits.empty() ? nullptr : looked_at.waits.data();
  if (const bool is_deadlock = diagnosis.cause == Cause::kDeadlock;
      is_deadlock || (failed != nullptr && failed->is_mpi_error)) {
    findings_.add({is_deadlock ? "deadlock" : "mpi-error",
                   Finding::Severity::kError,
                   {diagnosis.culprits.begin(), diagnosis.culprits.end()},
                   looked_at.rank(),
                   wait != nullptr ? wait->call.number : 0,
                   !is_deadlock      ? failed->location
                   : wait != nullptr ? wait->call.location
                                     : nullptr,
                   diagnosis.summary});
  }
  window_checks_.check_bounds();
  MatchingChecks matching(job, history_, findings_);
  Races races(history_, findings_);
  NonFiniteTrail trail(history_);
  walk(history_, {&matching, &races, &trail});
  races_ = races.samples();
  add_final_errors(job, diagnosis);
  diagnosis.chaos = twists_.summarize();
  diagnosis.findings = findings_.take();
  std::ranges::stable_sort(diagnosis.findings, {},
                           [](const Finding& one) { return std::pair(one.severity, !is_verdict(one)); });

  std::vector<Finding> leads = diagnosis.findings;
  const auto consider = [&](std::optional<Finding> lead) {
    if (lead) leads.push_back(std::move(*lead));
  };
  if (diagnosis.cause != Cause::kOk) {
    consider(find_out_of_step(job, history_, findings_));
    consider(trail.lead(looked_at.rank(), findings_));
  }
  if (failed != nullptr) {
    consider(find_file_lead(job, *failed->rank, *resolver_));
    // After an exception, the rank waits in its clean-up.
    if (!failed->is_mpi_error && !failed->rank->exception) consider(find_awaited_rank(job, unmatched, *failed->rank));
  } else if (diagnosis.cause != Cause::kOk) {
    consider(find_held_mutex(job));
    consider(find_parting_in_hdf5(job));
    if (diagnosis.cause != Cause::kDeadlock) consider(find_lost_operation(job));
  }
  diagnosis.leads = best_leads(std::move(leads), diagnosis);
  if (!diagnosis.leads.empty() || failed == nullptr || failed->is_mpi_error || failed->rank->exception) return;
  if (std::optional<Finding> lead = find_thread_lead(*failed->rank)) diagnosis.leads.push_back(std::move(*lead));
}

}  // namespace mpirr::analysis
