#include "launcher/keeper.h"

#include <unistd.h>

#include "base/error.h"
#include "base/host.h"
#include "base/installation.h"
#include "base/quantities.h"
#include "base/text.h"
#include "format/journal_limits.h"
#include "format/layout.h"
#include "launcher/abort_order.h"
#include "launcher/closing.h"
#include "launcher/job_end.h"
#include "launcher/notices.h"
#include "launcher/output_capture.h"
#include "launcher/pmix_socket.h"
#include "launcher/rank_watcher.h"
#include "recording/pulse.h"
#include "recording/way_to_data.h"

namespace mpirr::launcher {
namespace {

using recording::EndedBy;
using recording::RankEnd;

template <typename Part>
Part* if_present(std::optional<Part>& part) {
  return part ? &*part : nullptr;
}

recording::RankStart describe_start(const Plan& plan, pid_t front, int output) {
  return {.mpirr_version = std::string(version()),
          .job_id = plan.placement.job_id,
          .rank = plan.placement.rank,
          .size = plan.placement.size,
          .engine = plan.engine(),
          .launcher = plan.placement.launcher,
          .protocol = plan.protocol,
          .command = plan.request.command,
          .directory = plan.directory,
          .host = host_name(),
          .kernel = kernel_release(),
          .cpu = cpu_model(),
          .time_ns = wall_clock_ns(),
          .terminal = plan.terminal,
          .output = fs::read_symlink(fmt::format("/proc/self/fd/{}", output)),
          .settings = plan.settings,
          .notes_outputs = true,
          .front = ProcessIdentity::of(front),
          .keeper = ProcessIdentity::of(getpid())};
}

// In doubt `why` is the one to ask, which sees the other ranks too.
std::string step_after_death(const Plan& plan, const RankEnd& end) {
  const std::string directory = shell_quote(plan.job_directory.string());
  std::string why = "mpirr why " + directory;
  std::string debug = fmt::format("mpirr debug {} -r {} --at end", directory, plan.placement.rank);
  if (!end.shared_memory.empty()) return why;
  if (end.trace)
    return end.trace->problem.empty() && (!end.trace->unplaced || end.trace->unplaced_is_final_kill) ? debug : why;
  try {
    const format::JournalReader journal(plan.rank_directory / format::kJournalName);
    if (format::early_stop(journal)) return why;
    if (plan.request.keeps_data() && !journal.dataless_from()) return debug;
    if (!plan.records_all_ranks()) return why;
    return recording::full_rerun(recording::read_start(plan.rank_directory), plan.job_directory, {plan.placement.rank})
        .command;
  } catch (const std::exception&) {
    return why;
  }
}

void report_death(const Plan& plan, const RankEnd& end) {
  const int rank = plan.placement.rank;
  if (end.ended_by == EndedBy::Itself && end.ending.signal != 0) {
    say_once(plan, end.ending.describe(),
             fmt::format("rank {} died of {}; next: {}", rank, end.ending.describe(), step_after_death(plan, end)));
  }
}

// The status of a job that mpirr itself has ended.
std::optional<int> imposed_status(const RankEnd& end) {
  if (end.ended_by == EndedBy::Timeout) return kTimeoutStatus;
  if (end.ended_by == EndedBy::SizeLimit || end.ended_by == EndedBy::LostRr) return kFailureStatus;
  return std::nullopt;
}

void take_leave(const Plan& plan, const RankEnd& end, RankProxy* proxy, pmi::LauncherLink* link) {
  const pmi::Relay* relay = proxy != nullptr ? &proxy->stop() : nullptr;
  const bool has_abort = relay != nullptr && relay->held_abort();
  const bool ends_job = imposed_status(end) && end.ended_by != EndedBy::Timeout;
  if (plan.placement.launcher == "slurm" && (ends_job || (has_abort && plan.isolated))) warn_slurm_step();
  if (relay == nullptr) return;
  if (has_abort) {
    close_peers(plan);
    pass_on_abort(*link, *relay->held_abort());
  } else if (imposed_status(end) && plan.placement.launcher == "hydra") {
    proxy->abort_job(*imposed_status(end));
  } else if (!relay->rank_has_spoken()) {
    link->finalize_if_used();
  }
}

}  // namespace

KeptRank keep_rank(const Plan& plan, RankProxy* proxy, Escort* escort, int from_front) {
  const pid_t front = getppid();
  Launch command = plan.command;
  std::optional<recording::Pulse> pulse;
  std::optional<OutputCapture> output;
  std::optional<Audit> audit;
  if (proxy != nullptr) command.redirects.push_back(proxy->rank_socket());
  if (plan.is_recorded() || escort != nullptr) {
    output.emplace(plan.is_recorded() ? plan.rank_directory / format::kStdoutName : fs::path(),
                   plan.request.max_size.value_or(UINT64_MAX) / 4, plan.placement.launcher != "none", plan.terminal,
                   escort);
    command.redirects.push_back({output->rank_end(), STDOUT_FILENO});
  }
  if (plan.is_recorded()) {
    pulse.emplace(plan.rank_directory);
    audit.emplace(plan);
    recording::write_manifest(plan.rank_directory, describe_start(plan, front, output->rank_end()));
  }

  const PmixSocket pmix(plan, command);
  RankProcess rank(plan, std::move(command));
  if (output) output->start();
  if (proxy != nullptr) proxy->start();
  RankWatcher watcher(plan, rank, proxy, if_present(audit), escort, from_front);
  watcher.run();
  if (pulse) pulse->begin_closing();

  const RankProcess::Outcome outcome = rank.finish();
  RankEnd end{.cpu_time_ns = std::chrono::nanoseconds(outcome.cpu_time).count()};
  watcher.explain(outcome.ending, end);
  const size_t notes_told = end.notes.size();
  if (const auto loss = proxy != nullptr ? proxy->transcript_loss() : std::nullopt) end.notes.push_back(*loss);
  if (outcome.left_processes) end.notes.emplace_back("killed the processes that the command left running");
  const bool lacks_journal = plan.is_recorded() && !fs::exists(plan.rank_directory / format::kJournalName) &&
                             !fs::exists(plan.rank_directory / format::kNoJournalName);
  if (lacks_journal && proxy != nullptr && proxy->stop().rank_has_spoken()) {
    end.notes.emplace_back(
        "its MPI calls were not journalled; the library must be linked dynamically, and get mpirr's environment");
  }
  if (audit) audit->conclude(end);
  if (output) end.output_is_whole = output->finish();
  if (escort != nullptr) escort->note_end(end);
  if (plan.is_recorded()) close_recording(plan, rank.pid(), watcher.launcher_signals(), end);
  for (size_t i = notes_told; i < end.notes.size(); ++i)
    say_once(plan, fmt::format("rank {}: {}", plan.placement.rank, end.notes[i]));
  if (plan.is_recorded() && escort == nullptr) report_death(plan, end);
  if (pmix.ends_step() && escort == nullptr) warn_slurm_step(end.ended_by == EndedBy::Launcher);
  return {std::move(end), watcher.front_is_gone(), watcher.expects_abort()};
}

Ending run_keeper(const Plan& plan, pmi::LauncherLink* link, int from_front) {
  std::optional<RankProxy> proxy;
  if (link != nullptr) proxy.emplace(plan, *link);
  const auto [end, front_is_gone, expects_abort] = keep_rank(plan, if_present(proxy), nullptr, from_front);
  const bool was_left = front_is_gone || (expects_abort && await_abort(from_front));
  if (!was_left) take_leave(plan, end, if_present(proxy), link);
  if (const std::optional<int> status = imposed_status(end)) return {.exit_code = *status};
  return end.abort_code ? end.ending : end.wrapper_ending.value_or(end.ending);
}

}  // namespace mpirr::launcher
