#include "rerun/verdict.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/quantities.h"
#include "base/text.h"

namespace mpirr::rerun {
namespace {

using Fate = Note::Ending;

// The lowest rank with the least key, among those that count.
template <typename Counts, typename Key>
int first_rank(const std::vector<Note>& notes, Counts counts, Key key) {
  int first = Order::kNobody;
  for (int rank = 0; rank < std::ssize(notes); ++rank) {
    if (counts(notes[rank]) && (first == Order::kNobody || key(notes[rank]) < key(notes[first]))) first = rank;
  }
  return first;
}

int first_with_fault(const std::vector<Note>& notes) {
  return first_rank(
      notes, [](const Note& note) { return static_cast<bool>(note.fault); },
      [](const Note& note) { return std::pair(note.fault_kind, note.fault.time_ns); });
}

int first_with_difference(const std::vector<Note>& notes) {
  return first_rank(
      notes, [](const Note& note) { return static_cast<bool>(note.first_difference); },
      [](const Note& note) { return note.first_difference.time_ns; });
}

// A rank that fails inside a call has more often lost its peer than caused the failure.
int first_to_fail(const std::vector<Note>& notes) {
  return first_rank(
      notes,
      [](const Note& note) {
        return note.ending >= Fate::kFailed || (note.ending == Fate::kFinalized && note.status != 0);
      },
      [](const Note& note) { return std::pair(note.ending == Fate::kFailedInCall, note.recorded_end_ns); });
}

bool has_other_layout(const std::vector<Note>& notes) {
  std::map<std::string, std::string> new_hosts;
  std::map<std::string, std::string> old_hosts;
  return std::ranges::any_of(notes, [&](const Note& note) {
    return new_hosts.try_emplace(note.recorded_host, note.host).first->second != note.host ||
           old_hosts.try_emplace(note.host, note.recorded_host).first->second != note.recorded_host;
  });
}

std::string with_reason(const std::vector<Note>& notes, std::string text, const Finding& finding) {
  if (finding.reason.empty()) return text;
  text += "; " + finding.reason;
  return has_other_layout(notes) ? text + "; also, the ranks are not placed on hosts as they were" : text;
}

std::string describe_fault(const std::vector<Note>& notes, int rank) {
  const Note& note = notes[rank];
  if (note.fault_kind == Note::Fault::kRefusal) return note.fault.text;
  const std::string text = fmt::format("rank {}: {}", rank, note.fault.text);
  const int earlier = first_with_difference(notes);
  if (earlier == Order::kNobody) return with_reason(notes, text, note.fault);
  const Finding& difference = notes[earlier].first_difference;
  return with_reason(notes, fmt::format("{}; it may follow from rank {}'s {}", text, earlier, difference.text),
                     difference.reason.empty() ? note.fault : difference);
}

std::string describe_agreement(const std::vector<Note>& notes) {
  const int rank = first_with_difference(notes);
  if (rank == Order::kNobody) return "the rerun matches";
  uint64_t count = 0;
  for (const Note& note : notes) count += note.differences;
  const Finding& first = notes[rank].first_difference;
  return with_reason(notes,
                     fmt::format("the rerun differs, with the same calls: {}, {}rank {}'s {}",
                                 format_count(count, "difference"), count == 1 ? "" : "first ", rank, first.text),
                     first);
}

std::string next_step(const RerunRequest& request, int failed_rank, bool was_killed) {
  if (!request.output) {
    return was_killed && !request.under ? "to attach a debugger there add --hold, and to record the way -o NEW" : "";
  }
  const int rank = failed_rank != Order::kNobody && request.chooses(failed_rank) ? failed_rank
                   : request.ranks                                               ? request.ranks->front()
                                                                                 : 0;
  const std::string directory = shell_quote(request.output->string());
  if (failed_rank == Order::kNobody && !was_killed) return fmt::format("next: mpirr replay {} -r {}", directory, rank);
  return fmt::format("next: mpirr debug {} -r {} --at end", directory, rank);
}

Verdict imposed(const std::vector<Note>& notes, int status, std::vector<std::string> lines) {
  const auto ender = std::ranges::find_if(notes, &Note::can_abort);
  return {std::move(lines), status, true,
          ender != notes.end() ? static_cast<int>(ender - notes.begin()) : Order::kNobody};
}

}  // namespace

Verdict judge_job(const RerunRequest& request, const std::vector<Note>& notes, const std::string& trouble) {
  if (!trouble.empty()) return imposed(notes, kFailureStatus, {trouble});
  const int faulty = first_with_fault(notes);
  const auto interrupted = std::ranges::find(notes, Fate::kInterrupted, &Note::ending);
  if (interrupted != notes.end() && (faulty == Order::kNobody || notes[faulty].fault_kind > Note::Fault::kDivergence))
    return imposed(notes, interrupted->status, {});
  if (faulty != Order::kNobody) return imposed(notes, notes[faulty].fault_status, {describe_fault(notes, faulty)});

  const auto cut_short = std::ranges::find_if(notes, [](const Note& note) { return note.fate.empty(); });
  if (cut_short != notes.end()) {
    return imposed(notes, kFailureStatus,
                   {fmt::format("the launcher ended the job before rank {} had got to its recorded end",
                                cut_short - notes.begin())});
  }

  const int failed = first_to_fail(notes);
  const int killed = first_rank(
      notes, [](const Note& note) { return note.ending == Fate::kHalted; },
      [](const Note& note) { return std::pair(note.status != kTimeoutStatus, note.recorded_end_ns); });
  const int decider = failed != Order::kNobody ? failed : killed;
  std::vector<std::string> lines{describe_agreement(notes)};
  std::vector<std::string> ending;
  if (decider != Order::kNobody) ending.push_back(fmt::format("rank {} {}", decider, notes[decider].fate));
  if (std::string step = next_step(request, failed, failed == Order::kNobody && killed != Order::kNobody);
      !step.empty())
    ending.push_back(std::move(step));
  if (!ending.empty()) lines.push_back(join(ending, "; "));
  if (decider == Order::kNobody) return {lines};
  return decider == failed ? Verdict{lines, notes[failed].status, false, failed}
                           : imposed(notes, notes[killed].status, lines);
}

std::vector<std::string> describe_hold(const RerunRequest& request, const std::vector<Note>& notes) {
  std::vector<std::string> lines;
  for (int rank = 0; rank < std::ssize(notes); ++rank) {
    const Note& note = notes[rank];
    if (note.stage >= Note::Stage::kDone || !request.chooses(rank)) continue;
    lines.push_back(fmt::format("rank {} is process {} on {}", rank, note.pid, printable(note.host)));
  }
  lines.push_back(fmt::format("every rank is where its recording ends, and waits until {}",
                              request.holds ? "you end the job" : "the debugger is done"));
  return lines;
}

}  // namespace mpirr::rerun
