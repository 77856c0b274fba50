#include "rerun/rank_verdict.h"

#include "base/error.h"
#include "base/quantities.h"
#include "base/text.h"
#include "rerun/environment.h"

namespace mpirr::rerun {
namespace {

using recording::EndedBy;

std::string likely_reason(const LiveRank& rank, std::string_view finding, bool waits_in_call = false) {
  const auto reason = [](std::string_view cause, std::string_view remedy) {
    return fmt::format("likely reason: {}; {}", cause, remedy);
  };
  const RerunRequest& request = rank.setting.request;
  if (request.executable) {
    return reason("the program of --exe does otherwise than the recorded one",
                  "it must make the same MPI calls, or be recorded itself");
  }
  const replay::Advice advice = rank.replay.advice_on(finding);
  if (advice.reason == "rebuilt") return advice.text;
  if (request.uses_rr() && rank.recorded.start.settings.empty() &&
      (waits_in_call || contains(finding, "MPI_Comm_split_type"))) {
    return reason("the job depends on its node layout, and under rr each rank is alone on its node",
                  "leave out --engine rr");
  }
  const std::vector<std::string> changed =
      changed_settings(Environment(rank.replay.process().environment), rank.plan.command.environment);
  if (!changed.empty() && !rank.plan.isolated)
    return reason("other settings of the MPI library: " + join(changed, ", "), "set them as they were");
  if (waits_in_call) {
    return reason("the MPI library waits where it did not, as for a send that it buffered when the job was recorded",
                  "rerun with the same library and transport, and the same ranks sharing a node");
  }
  if (rank.is_wrapped) return reason("the tool changes what the program does", "try the rerun without --under");
  if (rank.habits.accesses_passively != 0) {
    return reason("the order in which ranks got a window's lock, which only fetches of up to 1 KiB repeat",
                  "record with --engine calls, and replay the rank alone");
  }
  return advice.text;
}

void note_differences(LiveRank& rank, const std::optional<journal::Report>& first, uint64_t count, Note& note) {
  if (!first) return;
  note.differences = count;
  note.first_difference = {recorded_time_of(rank.replay.journal(), first->call), rank.replay.describe(*first),
                           likely_reason(rank, first->text)};
}

void note_fault(const LiveRank& rank, Note::Fault kind, int64_t time_ns, std::string text, Note& note) {
  note.fault_kind = kind;
  note.fault_status = kFailureStatus;
  note.fault = {time_ns, std::move(text)};
  note.fault.reason = likely_reason(rank, note.fault.text);
}

void note_standstill(LiveRank& rank, const DueCall& due, Clock::duration time, Note& note) {
  const std::string ending = rank.recorded.ending().describe();
  const std::string still = format_duration(std::chrono::floor<std::chrono::seconds>(time));
  const uint64_t last_call = rank.replay.progress().last_call;
  note.fault_kind = Note::Fault::kStuck;
  note.fault_status = kFailureStatus;
  if (due.call && due.is_open) {
    note.fault.text = fmt::format(
        "divergence at call {}, {}: expected {}, found that the whole job has stood still for {}", due.call->number,
        rank.replay.describe(*due.call), due.call->finished ? "it to return" : ending + " in it", still);
  } else {
    note.fault.text = fmt::format("divergence after call {}: expected {}, found that the rank has made no call for {}",
                                  last_call, due.call ? rank.replay.describe(*due.call) : ending, still);
  }
  note.fault.reason = likely_reason(rank, note.fault.text, due.is_open && due.call && due.call->finished);
}

std::string fate_of_killed(LiveRank& rank) {
  const std::string place = rank.end.call ? "in " + rank.replay.describe(*rank.end.call)
                                          : fmt::format("past call {}", rank.replay.journal().header().last_call);
  const bool had_timeout = rank.recorded.end && rank.recorded.end->ended_by == EndedBy::Timeout;
  return fmt::format("is {} again, and all are where {}", place,
                     had_timeout ? "--timeout ended the job" : "the job was killed");
}

std::string fate_of_failed(const LiveRank& rank, const Ending& ending) {
  const recording::RecordedRank& recorded = rank.recorded;
  if (ending != recorded.ending())
    return fmt::format("ended with {}, and when recorded with {}", ending.describe(), recorded.ending().describe());
  if (recorded.end && recorded.end->abort_code)
    return fmt::format("aborted the job with code {}, as recorded", *recorded.end->abort_code);
  return fmt::format("{} {}, as recorded", ending.signal != 0 ? "died of" : "ended with", ending.describe());
}

Ending note_ending(LiveRank& rank, const RankOutcome& outcome, Note& note) {
  const recording::RecordedRank& recorded = rank.recorded;
  const RecordedEnd& end = rank.end;
  // gdb and gdbserver exit with 0, however the program has ended.
  const bool is_hidden = rank.is_wrapped && outcome.calls.ending == Ending{};
  // What a wrapper script made of the program's ending is not repeated.
  const Ending ending = end.is_own && !outcome.was_halted && !is_hidden ? outcome.calls.ending : recorded.ending();
  note.status = ending.status();
  if (end.is_own && !outcome.was_halted) {
    const bool is_in_call = end.call && !end.call->abort_code;
    note.ending = end.has_finalized ? Note::Ending::kFinalized
                  : is_in_call      ? Note::Ending::kFailedInCall
                                    : Note::Ending::kFailed;
    note.fate = is_hidden ? fmt::format("has made all its calls, and its tool does not tell if {} followed again",
                                        ending.describe())
                          : fate_of_failed(rank, ending);
  } else if (recorded.ended_itself() && !end.is_own) {
    note.ending = Note::Ending::kFailed;
    note.fate = fmt::format("is where {} killed it, and is killed again", ending.describe());
  } else {
    if (recorded.end && recorded.end->ended_by == EndedBy::Timeout) note.status = kTimeoutStatus;
    note.fate = fate_of_killed(rank);
  }
  return ending;
}

void note_halt_on_the_way(LiveRank& rank, const RankOutcome& outcome, Note& note) {
  if (outcome.was_interrupted) {
    note.ending = Note::Ending::kInterrupted;
    note.status = outcome.calls.ending.status();
  }
  if (outcome.stuck) note_standstill(rank, *outcome.stuck, outcome.stood_still, note);
  const std::vector<journal::Report> reports = rank.replay.reports();
  const auto first = std::ranges::find(reports, journal::StopReason::kDifference, &journal::Report::reason);
  if (first != reports.end()) note_differences(rank, *first, rank.replay.progress().differences, note);
}

}  // namespace

Ending judge_rank(LiveRank& rank, const RankOutcome& outcome, Note& note) {
  note.recorded_end_ns = rank.end.time_ns;
  note.was_ended_by_launcher = outcome.was_interrupted;
  if (outcome.was_halted && !outcome.is_at_end && !rank.replay.stop_report()) {
    note_halt_on_the_way(rank, outcome, note);
    return outcome.calls.ending;
  }
  // Other output is a fault, but the job may still get to the failure that the user is after.
  replay::CallsOutcome calls = outcome.calls;
  const std::optional<std::string> other_output = std::exchange(calls.output.difference, std::nullopt);
  if (outcome.was_halted && outcome.is_in_tail) rank.replay.settings().compares_errors = false;
  const replay::CallsVerdict verdict = rank.replay.judge(calls);
  note_differences(rank, verdict.first_difference, verdict.differences, note);
  const Ending ending = note_ending(rank, outcome, note);

  const journal::ReplayProgress progress = rank.replay.progress();
  const bool has_all_calls = progress.served_calls >= rank.replay.journal().header().finished_calls;
  if (!verdict.matches && !verdict.message.empty()) {
    const bool was_in_call = std::ranges::any_of(progress.open_calls, [](uint64_t call) { return call != 0; });
    const Note::Fault kind = verdict.stop                              ? Note::Fault::kDivergence
                             : was_in_call                             ? Note::Fault::kLostInCall
                             : has_all_calls && rank.end.has_finalized ? Note::Fault::kAtEnd
                                                                       : Note::Fault::kDivergence;
    note_fault(rank, kind, outcome.time_ns, verdict.message, note);
    note.fault_status = verdict.status;
    if (verdict.stop && verdict.stop != journal::StopReason::kDivergence) note.fault.reason.clear();  // It has its own.
  } else if (other_output) {
    note_fault(rank, Note::Fault::kAtEnd, 0, *other_output, note);
  } else if (ending == Ending{} && rank.recorded.ending() != Ending{} && !rank.end.has_finalized) {
    note_fault(rank, Note::Fault::kAtEnd, 0,
               fmt::format("divergence at the end: expected {}, found exit 0", rank.recorded.ending().describe()),
               note);
  }
  return ending;
}

}  // namespace mpirr::rerun
