#include "rerun/live_rank.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "recording/job_directory.h"
#include "recording/way_to_data.h"
#include "rerun/admission.h"
#include "rerun/environment.h"
#include "rerun/files.h"

namespace mpirr::rerun {
namespace {

using recording::Engine;

launcher::Plan begin_plan(const Setting& job, const recording::Recording& recording,
                          const recording::RecordedRank& rank) {
  const RerunRequest& request = job.request;
  const bool is_chosen = request.output && request.chooses(rank.start.rank);
  // Ranks that were alone on their nodes got other answers, and had other messages buffered.
  launcher::Plan plan{
      .placement = job.placement,
      .isolated = request.uses_rr() || !rank.start.settings.empty() || recording.job().engine == Engine::Rr,
      .job_directory = request.output.value_or(job.job_scratch),
      .protocol = launcher::protocol_of(job.environment, job.has_pmi),
      .terminal = rank.start.terminal};
  // In the list above, GCC 14.2 would warn that the request's other members may be used uninitialised.
  plan.request.engine = is_chosen ? request.engine : Engine::Order;
  if (plan.request.engine != Engine::Rr) return plan;
  const rr::Probe probe = rr::probe();
  if (!probe.recorder) throw Error("rr cannot run on {}: {}; or leave out --engine rr", host_name(), probe.problem);
  plan.recorder = probe.recorder;
  return plan;
}

replay::LiveJob live_job(const Setting& job, launcher::Plan& plan) {
  const auto adapt = [&](Environment& environment, const fs::path& program) {
    join_live_job(environment, job.environment);
    if (!plan.isolated) return;
    plan.command.environment = std::move(environment);
    const launcher::LinkedLibraries libraries(program);
    launcher::isolate(plan, job.has_pmi, libraries);
    launcher::make_room_for_sanitizer(plan, libraries);
    environment = std::move(plan.command.environment);
  };
  return {adapt, job.placement.rank == 0};
}

void warn_of_ignored_edits(const LiveRank& rank) {
  const RerunRequest& request = rank.setting.request;
  const launcher::Plan& plan = rank.plan;
  const std::string edits = replay::describe_ignored_edits(
      rank.recorded, {.executable = request.executable}, "rerun",
      recording::rerun_command(plan.placement.launcher, plan.protocol, plan.placement.size, request.recording));
  if (!edits.empty()) say("warning: {}", edits);
}

}  // namespace

LiveRank::LiveRank(const Setting& job, const recording::Recording& recording)
    : setting(job),
      recorded(admit_rank(recording, job.placement.rank)),
      is_wrapped(job.request.under && job.request.chooses(job.placement.rank)),
      plan(begin_plan(job, recording, recorded)),
      replay(recorded, {.under = is_wrapped ? job.request.under : std::nullopt, .executable = job.request.executable},
             replay::CallsStarter::Supervisor, live_job(job, plan)),
      end(recorded, replay.journal()) {
  journal::Settings& settings = replay.settings();
  settings.plan = settings.scratch + "/plan";
  settings.job_scratch = job.job_scratch;
  settings.isolated = plan.isolated;
  settings.keeps_data = plan.request.keeps_data();
  settings.keeps_addresses = settings.keeps_addresses && !plan.recorder;
  settings.is_rebuilt = job.request.executable.has_value();
  settings.awaits_gate = end.is_own && !end.has_finalized;
  prepare_files(recording, recorded, replay.journal(), settings);
  habits = make_plan(replay.journal(), settings.plan);
  admit_habits(job.request, job.placement.rank, habits);
}

void LiveRank::commit(const sigset_t& signal_mask) {
  if (plan.placement.rank == 0) warn_of_ignored_edits(*this);
  journal::Settings& settings = replay.settings();
  if (const auto& output = setting.request.output) {
    recording::claim_job_directory(*output, plan.placement.job_id, plan.isolated ? Engine::Rr : plan.engine());
    settings.new_directory = plan.rank_directory = recording::create_rank_directory(*output, plan.placement.rank);
  }
  plan.request.command = replay.process().arguments;
  plan.directory = replay.process().directory;
  plan.command = replay.launch();
  settings.encode(plan.command.environment);
  // The journal has the recorded input. A tool may be interactive, and so may an edited script.
  const bool reads_input = is_wrapped || replay.may_prompt();
  plan.command.before_exec = [earlier = replay.launch().before_exec, signal_mask, reads_input] {
    earlier();
    sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
    if (!reads_input) dup2(Fd(open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
  };
}

}  // namespace mpirr::rerun
