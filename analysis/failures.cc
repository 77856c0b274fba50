#include "analysis/failures.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <map>

#include "base/error.h"

namespace mpirr::analysis {

using recording::EndedBy;
using Suspicion = Failure::Suspicion;

namespace {

bool is_sent_from_outside(int signal) {
  // The last four are how batch systems and watchdogs say that the time is up.
  constexpr std::array kSignals = {SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2};
  return std::ranges::count(kSignals, signal) > 0;
}

template <typename Predicate>
const Wait* find_wait(const RankSurvey& rank, Predicate predicate) {
  const auto found = std::ranges::find_if(rank.waits, predicate);
  return found == rank.waits.end() ? nullptr : &*found;
}

// A program may catch a signal and go on.
const ThreadStack* fatal_crash(const RankSurvey& rank) {
  if (!rank.crash || rank.last_call_unix_ns > rank.crash->time_ns || rank.recorded.running) return nullptr;
  const std::optional<recording::RankEnd>& end = rank.recorded.end;
  if (rank.abort && rank.abort->unix_ns < rank.crash->time_ns) return nullptr;
  const bool died =
      !end || rank.abort || (rank.recorded.failed_by_itself() && !is_sent_from_outside(end->ending.signal));
  return died ? &*rank.crash : nullptr;
}

// A thread that polls is inside a call most of the time, whatever else ends its rank.
const Wait* fatal_brief_call(const RankSurvey& rank, const ThreadStack* crash) {
  const bool another_waits = find_wait(rank, [](const Wait& wait) { return !wait.is_polling; }) != nullptr;
  if (rank.brief_calls.size() != 1 || another_waits || rank.abort) return nullptr;
  const Wait& call = rank.brief_calls.front();
  const ThreadStack* stack = crash != nullptr ? crash : rank.exit ? &*rank.exit : nullptr;
  const symbols::SourceLocation* location = stack != nullptr ? stack->program_location() : nullptr;
  return location == nullptr || location->is_same_line(*call.call.location) ? &call : nullptr;
}

// " in MPI_Recv at solver.c:88", for a failure that left no stack.
std::string whereabouts(const RankSurvey& rank, const Wait* inside) {
  if (inside != nullptr) return " in " + inside->call.describe();
  if (rank.last_call) return " after " + rank.last_call->describe();
  return rank.journal == RankSurvey::Journal::kAbsent ? " before MPI_Init" : "";
}

// ": MPI_ERR_RANK (Invalid rank has value 7)"
std::string reason_of(const RankSurvey& rank) {
  if (rank.error.empty()) return rank.library_words.empty() ? "" : fmt::format(" (\"{}\")", rank.library_words);
  return ": " + rank.error + (rank.library_words.empty() ? "" : fmt::format(" (\"{}\")", rank.library_words));
}

Failure exception_failure(const RankSurvey& rank) {
  const auto& [text, stack] = *rank.exception;
  const symbols::SourceLocation* location = stack.program_location();
  return {&rank,
          Cause::kExit,
          fmt::format("raised an exception{} that nothing caught: {}",
                      location != nullptr ? " at " + location->describe() : "", text),
          location,
          &stack,
          Suspicion::kOwnDoing,
          stack.time_ns};
}

Failure crash_failure(const RankSurvey& rank, const ThreadStack& crash, const Wait* inside) {
  Failure failure{&rank, Cause::kSignal, "crashed with " + signal_name(crash.signal), crash.program_location(), &crash};
  const bool is_in_call =
      inside != nullptr && (failure.location == nullptr || failure.location->is_same_line(*inside->call.location));
  if (crash.is_in_recorder) failure.how += " inside mpirr,";
  if (failure.location == nullptr && inside != nullptr) failure.location = inside->call.location;
  failure.how +=
      is_in_call || failure.location == nullptr ? whereabouts(rank, inside) : " at " + failure.location->describe();
  if (is_in_call) failure.how += reason_of(rank);
  if (rank.abort) {
    failure.how += ", and its handler called MPI_Abort";
  } else if (rank.recorded.end && rank.recorded.ending().status() != 128 + crash.signal) {
    failure.how += ", and then ended with " + rank.recorded.ending().describe();
  }
  return failure;
}

Failure plain_failure(const RankSurvey& rank, const Wait* inside) {
  using enum Cause;
  if (rank.abort) {
    const std::string after =
        rank.last_call_failed ? fmt::format(", after an error in {} ({})", rank.last_call->describe(), rank.last_error)
                              : "";
    return {&rank, kAbort,
            fmt::format("called MPI_Abort with code {} at {}{}", rank.abort->code,
                        rank.abort->call.location->describe(), after),
            rank.abort->call.location};
  }
  const Ending ending = rank.recorded.ending();
  const symbols::SourceLocation* location = inside != nullptr ? inside->call.location : nullptr;
  const std::string where = whereabouts(rank, inside);
  const bool asked_for_abort = rank.recorded.end && rank.recorded.end->abort_code;
  // Without PMI to tell, an exit from inside a call is taken for the library's rather than a signal handler's.
  const bool may_have_asked = ending.signal == 0 && rank.recorded.start.protocol != "pmi";
  // MPICH 4.2 just calls exit for an error that it raises on no communicator.
  const symbols::SourceLocation* exited_at = rank.exit ? rank.exit->program_location() : nullptr;
  const bool call_exited = location != nullptr && exited_at != nullptr && exited_at->is_same_line(*location);
  const bool has_reason = !rank.error.empty() || (!rank.library_words.empty() && !is_sent_from_outside(ending.signal));
  if (asked_for_abort || has_reason || (inside != nullptr && (inside->has_failed || may_have_asked || call_exited))) {
    const bool is_early = inside != nullptr && inside->kind != format::CallKind::kInit && !rank.last_call;
    return {.rank = &rank,
            .cause = kAbort,
            .how = fmt::format("was aborted by an MPI error{}{}{}", where, is_early ? ", before MPI_Init" : "",
                               reason_of(rank)),
            .location = location,
            .is_mpi_error = true};
  }
  if (is_sent_from_outside(ending.signal)) {
    return {&rank, kKilled, "was killed by " + ending.describe() + where, location};
  }
  if (ending.signal != 0) return {&rank, kSignal, "died of " + ending.describe() + where, location};
  if (ending.exit_code == 0 && rank.recorded.failed_by_itself()) {
    return {&rank, kExit,
            "exited with status 0, and its wrapper ended with " + rank.recorded.command_ending().describe()};
  }
  if (ending.exit_code == 0) return {&rank, kExit, "exited without MPI_Finalize" + where};
  if (exited_at != nullptr && exited_at->line != 0) {
    return {&rank, kExit, fmt::format("exited with status {} at {}", ending.exit_code, exited_at->describe()),
            exited_at, &*rank.exit};
  }
  return {&rank, kExit, fmt::format("exited with status {}{}", ending.exit_code, where)};
}

std::optional<Failure> failure_of(const RankSurvey& rank, bool quitting_counts) {
  if (rank.exception) {
    Failure failure = exception_failure(rank);
    if (rank.exception->text.starts_with("mpi4py.MPI.Exception")) failure.suspicion = Suspicion::kErrorInMpi;
    return failure;
  }
  const Wait* failed = find_wait(rank, [](const Wait& wait) { return wait.has_failed; });
  const ThreadStack* crash = fatal_crash(rank);
  // Under PMIx an aborting rank is killed by the launcher like any other, and only its journal tells.
  const bool has_failed =
      rank.abort || failed != nullptr || !rank.error.empty() || crash != nullptr || rank.recorded.failed_by_itself();
  if (!has_failed && !(quitting_counts && has_quit(rank))) return std::nullopt;

  const Wait* inside = failed;
  if (inside == nullptr && rank.all_threads_wait) {
    inside =
        find_wait(rank, [](const Wait& wait) { return wait.kind != format::CallKind::kAbort && !wait.is_polling; });
  }
  if (inside == nullptr) inside = fatal_brief_call(rank, crash);
  Failure failure = crash != nullptr ? crash_failure(rank, *crash, inside) : plain_failure(rank, inside);
  if (rank.recorded.end) failure.time_ns = rank.recorded.end->time_ns;
  if (rank.abort) failure.time_ns = rank.abort->unix_ns;
  if (crash != nullptr) failure.time_ns = crash->time_ns;

  const int signal = crash != nullptr ? crash->signal : rank.recorded.ending().signal;
  const bool gave_up = signal == 0 || signal == SIGABRT || rank.abort;
  const bool was_aborted = !rank.abort && (failure.cause == Cause::kAbort || (inside != nullptr && gave_up));
  if (was_aborted || signal == SIGPIPE || (rank.last_call_failed && gave_up)) {
    failure.suspicion = Suspicion::kErrorInMpi;
  } else if (inside != nullptr && crash != nullptr) {
    failure.suspicion = Suspicion::kFaultInMpi;
  }
  return failure;
}

}  // namespace

bool has_quit(const RankSurvey& rank) {
  return rank.recorded.ended_itself() && rank.recorded.ending() == Ending{} && rank.last_call && !rank.finalizes &&
         rank.waits.empty() && rank.last_call->function != "MPI_Session_finalize";
}

std::vector<Failure> find_failures(const JobSurvey& job) {
  // Once a job is being ended from outside, the ranks that are left lose their peers.
  std::map<std::string, int64_t> first_endings;  // By host.
  bool ended_by_mpirr = false;
  for (const RankSurvey& rank : job.ranks) {
    const std::optional<recording::RankEnd>& end = rank.recorded.end;
    if (!end || end->ended_by == EndedBy::Itself || failure_of(rank, false)) continue;
    ended_by_mpirr = ended_by_mpirr || end->ended_by != EndedBy::Launcher;
    int64_t& first = first_endings.try_emplace(rank.recorded.start.host, end->time_ns).first->second;
    first = std::min(first, end->time_ns);
  }
  const auto follows_from_ending = [&](const Failure& failure) {
    // Under PMIx, a rank that asks for an abort may outlive those that the launcher kills for it.
    const recording::RankStart& start = failure.rank->recorded.start;
    const bool may_follow = failure.suspicion != Suspicion::kOwnDoing && (ended_by_mpirr || start.protocol != "pmix");
    if (!may_follow && !has_quit(*failure.rank)) return false;
    const auto first = first_endings.find(start.host);
    return first == first_endings.end() ? ended_by_mpirr : first->second < failure.time_ns;
  };

  // Leaving out MPI_Finalize is a failure only where something came of it.
  const bool quitting_counts =
      (!first_endings.empty() && !ended_by_mpirr) ||
      std::ranges::any_of(job.ranks, &recording::RecordedRank::failed_by_itself, &RankSurvey::recorded);
  std::vector<Failure> failures;
  for (const RankSurvey& rank : job.ranks) {
    std::optional<Failure> failure = failure_of(rank, quitting_counts);
    if (failure && !follows_from_ending(*failure)) failures.push_back(std::move(*failure));
  }
  std::ranges::stable_sort(failures, {}, [](const Failure& one) { return std::pair(one.suspicion, one.time_ns); });
  return failures;
}

}  // namespace mpirr::analysis
