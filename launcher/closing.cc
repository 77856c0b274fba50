#include "launcher/closing.h"

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "format/call_reader.h"
#include "format/journal_seal.h"
#include "format/layout.h"
#include "journal/cycles/traps.h"
#include "journal/stacks/control.h"
#include "launcher/space_guard.h"
#include "launcher/trace_files.h"
#include "recording/recording.h"
#include "rr/events.h"
#include "rr/header.h"

namespace mpirr::launcher {
namespace {

using recording::EndedBy;
using recording::RankEnd;
using recording::TraceFacts;

// A wrapper's status says little: `app | tee log` succeeds whatever becomes of the app.
void see_through_wrapper(const format::JournalHeader& header, RankEnd& end) {
  const Ending wrapper = end.ending;
  end.wrapper_ending = wrapper;
  if (is_fault(header.fatal_signal) || (header.fatal_signal != 0 && end.ended_by == EndedBy::Itself)) {
    end.ending = {.signal = header.fatal_signal};
    end.ended_by = EndedBy::Itself;
  } else if (end.ended_by != EndedBy::Itself || end.abort_code) {
    return;
  } else if (header.exit_code != 0) {
    end.ending = {.exit_code = header.exit_code - 1};
  } else if (wrapper.exit_code > 128 && wrapper.exit_code < 128 + NSIG) {
    end.ending = {.signal = wrapper.exit_code - 128};
  }
}

// Ranks that were started without mpirr keep their shared memory, and cannot reach the isolated ones.
void note_missing_peers(const Plan& plan, RankEnd& end) {
  const auto recorded = std::ssize(recording::Recording(plan.job_directory).ranks());
  if (plan.request.ranks || recorded >= plan.placement.local_size) return;
  end.notes.push_back(fmt::format(
      "MPI did not start, and only {} of this node's {} ranks ran under mpirr; put 'mpirr record' before every "
      "program, or use --engine calls",
      recorded, plan.placement.local_size));
}

// If a thread has SIGILL blocked, the kernel ends the rank without running our handler.
void note_deadly_trap(const format::JournalReader& journal, RankEnd& end) {
  if (end.ending.signal != SIGILL || journal.header().fatal_signal != 0) return;
  if (std::ranges::count(journal.notes(), journal::cycles::kTrapsNote) == 0) return;
  end.notes.emplace_back(
      "its SIGILL may be that of mpirr's own trap for the cycle counter, in a thread that blocks the signal; "
      "record with --no-cycle-counter");
}

// Returns the process that initialised MPI, if one did.
std::optional<format::ProcessImage> close_journal(const Plan& plan, pid_t first_process, RankEnd& end) {
  const fs::path path = plan.rank_directory / format::kJournalName;
  if (!format::seal_journal(path)) return std::nullopt;
  end.has_journal = true;
  const format::JournalReader journal(path);
  // Under PMIx an abort passes no proxy, and the launcher's kill may well come before the rank's own exit.
  for (const format::CallRecord& call : format::read_unfinished_calls(journal, format::Extent::kLastCalls)) {
    if (!call.abort_code || end.abort_code || end.ended_by == EndedBy::Timeout) continue;
    end.abort_code = call.abort_code;
    end.ended_by = EndedBy::Itself;
    end.ending = {.exit_code = *call.abort_code & 0xff};
  }
  std::optional<format::ProcessImage> process = journal.process();
  if (process && std::cmp_not_equal(process->pid, first_process)) see_through_wrapper(journal.header(), end);
  if (plan.isolated && journal.header().finished_calls == 0 && end.ending != Ending{}) note_missing_peers(plan, end);
  note_deadly_trap(journal, end);
  return process;
}

void examine_trace(const fs::path& trace, const std::set<int>& launcher_signals, RankEnd& end, TraceFacts& facts) {
  if (!facts.counters) rr::forget_forced_ticks(trace);
  const rr::Shortage shortage = rr::shortage_of(trace);
  if (shortage != rr::Shortage::None) {
    rr::mend_after_shortage(trace);
    end.notes.emplace_back(shortage == rr::Shortage::Disk ? kFullDiskNote : "its rr trace ends early, at ulimit -f");
  }
  const std::set<int> own_signals{journal::kSaveStackSignal, journal::kGentleKillSignal};
  const rr::EventFacts events = rr::examine_events(trace, facts.pid, facts.counters, own_signals);
  facts.exec_event = events.exec_event;
  facts.last_event = events.last_event;
  facts.longest_gap_ns = events.longest_gap.count();
  if (!events.horizon && shortage != rr::Shortage::None) {
    facts.unplaced = {.event = facts.last_event + 1,
                      .what = shortage == rr::Shortage::Disk ? "the disk was nearly full" : "it reached ulimit -f",
                      .is_lack_of_room = true};
  }
  if (!events.horizon) return;

  const rr::Horizon& horizon = *events.horizon;
  rr::cut_events(trace, horizon);
  const bool is_ours = own_signals.contains(horizon.signal);
  // To rr a SIGKILL looks like a preemption, and so does the shim's of a thread that spins, after which others go on.
  const bool was_killed = end.ending.signal == SIGKILL || end.ended_by != EndedBy::Itself;
  const bool is_thread_end = horizon.is_thread_end && (horizon.signal != 0 || was_killed);
  const bool is_kill = is_ours || (horizon.signal == 0 && is_thread_end);
  facts.unplaced = {horizon.event, is_kill               ? "SIGKILL"
                                   : horizon.signal == 0 ? "a switch from a spinning thread"
                                                         : signal_name(horizon.signal)};
  // Slurm sends SIGCONT ahead of its SIGTERM.
  const int request = horizon.signal == SIGCONT ? SIGTERM : horizon.signal;
  const bool was_answered_by_end =
      (request == SIGTERM || request == SIGINT || request == SIGHUP) && launcher_signals.contains(request);
  facts.unplaced_is_final_kill = shortage == rr::Shortage::None && (end.ending != Ending{} || end.abort_code) &&
                                 (is_ours || is_thread_end || was_answered_by_end);
  if (!facts.unplaced_is_final_kill) {
    end.notes.push_back(fmt::format("without hardware counters rr cannot place {}, so its trace ends at event {}",
                                    facts.unplaced->what, horizon.event));
  }
}

void close_trace(const Plan& plan, const std::set<int>& launcher_signals, const fs::path& executable, RankEnd& end) {
  const fs::path trace = plan.rank_directory / format::kTraceName;
  TraceFacts& facts = *end.trace;
  if (!rr::is_closed(trace) || !rr::read_header(trace).ok) {
    facts.problem =
        rr::is_closed(trace) ? "rr failed while recording" : fmt::format("rr was lost to {}", end.ending.describe());
    end.notes.push_back(facts.problem + ", and took the rank with it; its call journal can still be replayed");
    end.ended_by = EndedBy::LostRr;
    end.ending = {.signal = SIGKILL};
    return;
  }
  facts.problem = "its closing failed";
  examine_trace(trace, launcher_signals, end, facts);
  if (facts.unplaced && facts.unplaced->is_lack_of_room && facts.last_event <= facts.exec_event) {
    facts.problem = fmt::format("its trace ended before the program began, as {}", facts.unplaced->what);
    return;
  }
  secure_trace_files(plan.rank_directory, executable, end);
  facts.problem.clear();
}

}  // namespace

void close_recording(const Plan& plan, pid_t first_process, const std::set<int>& launcher_signals, RankEnd& end) {
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception& error) {
      end.notes.emplace_back(error.what());
    }
  };
  std::optional<format::ProcessImage> process;
  attempt([&] { process = close_journal(plan, first_process, end); });
  if (plan.recorder) {
    end.trace = TraceFacts{.rr_version = plan.recorder->program.version,
                           .counters = plan.recorder->counters,
                           .pid = process ? static_cast<pid_t>(process->pid) : first_process};
    attempt([&] {
      close_trace(plan, launcher_signals, process ? fs::path(process->executable) : plan.command.program, end);
    });
  }
  attempt([&] {
    for (const std::string_view name :
         {format::kStdoutName, format::kLibraryTextName, format::kTranscriptName, format::kStacksName}) {
      const fs::path path = plan.rank_directory / name;
      if (fs::exists(path)) end.seals[std::string(name)] = recording::seal_of(path);
    }
    recording::write_manifest(plan.rank_directory, end);
  });
}

}  // namespace mpirr::launcher
