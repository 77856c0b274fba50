#include "launcher/plan.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/host.h"
#include "base/installation.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "format/journal_limits.h"
#include "journal/settings.h"
#include "launcher/needs.h"
#include "launcher/notices.h"
#include "launcher/preload/control.h"
#include "launcher/profile.h"
#include "recording/job_directory.h"
#include "recording/way_to_data.h"

namespace mpirr::launcher {
namespace {

using recording::Engine;

fs::path find_rank_program(const RecordRequest& request, const Placement& placement) {
  const std::string& name = request.command.front();
  const std::string file = fs::path(name).filename();
  const bool is_launcher = file.starts_with("mpirun") || file.starts_with("mpiexec") || file == "srun";
  if (is_launcher && placement.launcher == "none") {
    throw Error("mpirr records one rank, so it comes after the launcher: {} -n N mpirr record PROGRAM",
                shell_quote(name));
  }
  // Open MPI's mpirun looks there too.
  if (placement.launcher == "open-mpi" && !find_program(name) && find_program("./" + name)) return "./" + name;
  return require_program(name);
}

void load_journal(Plan& plan) {
  Environment& environment = plan.command.environment;
  environment.prepend("LD_PRELOAD", preloadable_part(journal::kLibraryName).string());
  journal::Settings settings{.rank_directory = plan.rank_directory,
                             .isolated = plan.isolated,
                             .keeps_addresses = plan.keeps_addresses(),
                             .passive = !plan.is_recorded(),
                             .keeps_data = plan.request.keeps_data()};
  // An rr trace holds all that the journal does, and it is the trace whose end stops the job.
  if (const auto limit = plan.request.max_size) settings.size_limit = plan.recorder ? *limit / 4 : *limit;
  settings.has_chaos = plan.is_recorded() && plan.request.chaos;
  settings.records_cycles = plan.request.records_cycles;
  settings.encode(environment);
}

// Returns what the ranks must agree on, since chaos adds barriers.
std::string settle_chaos(Plan& plan) {
  constexpr uint64_t kSeeds = 1'000'000;  // Short enough to type.
  if (!plan.request.chaos) return "";
  format::Chaos& chaos = *plan.request.chaos;
  if (!plan.request.has_seed) chaos.seed = format::checksum(format::text_bytes(plan.placement.job_id), 0) % kSeeds;
  chaos.has_all_ranks = plan.records_all_ranks();
  if (!chaos.has_all_ranks)
    std::erase_if(chaos.script, [](const format::Twist& twist) { return twist.rank == format::Twist::kEveryRank; });
  chaos.narrow_to(plan.placement.rank, plan.placement.size);
  return fmt::format("--chaos={}", chaos.seed);
}

void hand_over_chaos(Plan& plan) {
  if (!plan.is_recorded() || !plan.request.chaos) return;
  const format::Chaos& chaos = *plan.request.chaos;
  replace_file(plan.rank_directory / format::kChaosName, chaos.encode());
  // Without counters, the shim switches the threads.
  if (plan.recorder && plan.recorder->counters && chaos.has(format::Twist::Kind::kSwitch))
    plan.recorder_flags.emplace_back("--chaos");
}

// Why the job would take another course under rr than the user knows, if it would.
std::optional<std::string> objection_to_rr(const Plan& plan, const LinkedLibraries& libraries,
                                           const std::optional<fs::path>& gpu_user) {
  if (gpu_user) {
    return fmt::format("{} uses a GPU, and under --engine rr it would find none",
                       printable(gpu_user->filename().string()));
  }
  const auto user = plan.placement.size > 1 ? find_user_of_shared_windows(plan.command, libraries) : std::nullopt;
  if (!user) return std::nullopt;
  return fmt::format("{} calls MPI_Win_allocate_shared, and under --engine rr ranks share no memory",
                     printable(user->filename().string()));
}

std::string next_step(const Plan& plan) {
  const Placement& placement = plan.placement;
  const std::string directory = shell_quote(plan.job_directory.string());
  if (plan.request.keeps_data()) return fmt::format("mpirr replay {} -r {}", directory, placement.rank);
  if (!plan.records_all_ranks()) return fmt::format("mpirr why {} (a rerun would need all ranks)", directory);
  return recording::rerun_command(placement.launcher, plan.protocol, placement.size, plan.job_directory);
}

void announce(const Plan& plan) {
  const std::vector<int>& some = plan.request.ranks.value_or(std::vector<int>{});
  const int size = plan.placement.size;
  const std::string ranks =
      !some.empty() ? fmt::format("{} of {}", name_ranks(some), size) : format_count(size, "rank");
  const char* journal = plan.request.keeps_data() ? "the call journal" : "the order engine";
  const char* engine = !plan.recorder ? journal : plan.recorder->counters ? "rr" : "rr (no counters)";
  const auto& chaos = plan.request.chaos;
  say("recording {} with {}{} into {}; afterwards: {}", ranks, engine,
      chaos && !chaos->is_scripted ? fmt::format(" and --chaos={}", chaos->seed) : "",
      shell_quote(plan.job_directory.string()), next_step(plan));
}

}  // namespace

std::string protocol_of(const Environment& environment, bool has_pmi) {
  return has_pmi ? "pmi" : environment.has("PMIX_RANK") ? "pmix" : "none";
}

void make_room_for_sanitizer(Plan& plan, const LinkedLibraries& libraries) {
  if (libraries.find("libasan.")) {
    journal::allow_preload_before_sanitizer(plan.command.environment);
    plan.recorder_flags.emplace_back("--asan");
    // Its leak check uses ptrace on the rank, and ends it with status 1 if that fails.
    if (plan.recorder) plan.command.environment.prepend("ASAN_OPTIONS", "detect_leaks=0");
  }
  if (libraries.find("libtsan.")) plan.recorder_flags.emplace_back("--tsan");
}

std::vector<std::string> isolate(Plan& plan, bool has_pmi, const LinkedLibraries& libraries) {
  Environment& environment = plan.command.environment;
  const ProfileFacts facts{.has_pmi_proxy = has_pmi,
                           .fabric = choose_fabric(libraries, environment),
                           .cpus = static_cast<int>(allowed_cpus().size())};
  AppliedProfile applied = apply_socket_profile(facts, environment);
  plan.settings = std::move(applied.settings);
  environment.prepend("LD_PRELOAD", preloadable_part(kIsolationLibraryName).string());
  if (plan.placement.local_size > sysconf(_SC_NPROCESSORS_ONLN)) environment.set(kCrowdedVariable, "1");
  return applied.overridden;
}

Plan make_plan(const RecordRequest& request, const Placement& placement, Environment environment, bool has_pmi) {
  if (request.ranks && request.ranks->back() >= placement.size) {
    throw Error("--ranks names rank {}, but the job's ranks are 0 to {}", request.ranks->back(), placement.size - 1);
  }
  Plan plan{.request = request,
            .placement = placement,
            .job_directory = request.output.value_or(recording::default_job_directory(placement.job_id)),
            .command = {.arguments = request.command,
                        .program = find_rank_program(request, placement),
                        .environment = std::move(environment)}};
  plan.protocol = protocol_of(plan.command.environment, has_pmi);
  plan.directory = fs::current_path();
  plan.terminal = isatty(STDOUT_FILENO) != 0;
  const bool is_chosen = !request.ranks || std::ranges::binary_search(*request.ranks, placement.rank);
  const bool speaks = placement.rank == request.speaker();
  if (!is_chosen && request.rules_out_rr()) return plan;

  const LinkedLibraries libraries(plan.command.program);
  const auto gpu_user = request.rules_out_rr() ? std::nullopt : find_user_of_gpus(plan.command, libraries);
  const auto objection = request.engine ? std::nullopt : objection_to_rr(plan, libraries, gpu_user);
  const rr::Probe probe = request.rules_out_rr() ? rr::Probe{} : rr::probe();
  if (request.engine == Engine::Rr && !probe.recorder && is_chosen) {
    throw Error("rr cannot run on {}: {}; or record with --engine calls", host_name(), probe.problem);
  }
  // Nodes may differ in whether rr runs on them, but must agree on the transport.
  const Engine own_choice = request.engine.value_or(probe.recorder && !objection ? Engine::Rr : Engine::Calls);
  const Engine first_choice =
      recording::claim_job_directory(plan.job_directory, placement.job_id, own_choice, settle_chaos(plan));
  plan.isolated = first_choice == Engine::Rr;
  if (!plan.isolated && request.engine == Engine::Rr) {
    throw Error("another rank of this job records with --engine {}; give all ranks the same engine",
                recording::engine_name(first_choice));
  }
  if (is_chosen) plan.rank_directory = recording::create_rank_directory(plan.job_directory, placement.rank);
  if (is_chosen && plan.isolated) plan.recorder = probe.recorder;
  if (!is_chosen && !plan.isolated) return plan;

  const std::vector<std::string> overridden =
      plan.isolated ? isolate(plan, has_pmi, libraries) : std::vector<std::string>{};
  hand_over_chaos(plan);
  load_journal(plan);
  make_room_for_sanitizer(plan, libraries);

  if (!probe.problem.empty() && is_chosen && (speaks || plan.isolated)) {
    say_once(plan, probe.problem,
             fmt::format("using the call journal, since rr cannot run on {}: {}", host_name(), probe.problem));
  }
  if (objection && probe.recorder && !plan.isolated) say_once(plan, "using the call journal, since " + *objection);
  if (plan.recorder && gpu_user) say_once(plan, format::kNoGpuNote, format::kNoGpuNote);
  if (speaks && !overridden.empty()) say("rr needs other settings than yours: {}", join(overridden, ", "));
  if (speaks && plan.recorder && !plan.recorder->buffered) {
    say("rr has no system call buffer here, and so takes several times the CPU; mpirr doctor says how to get it");
  }
  if (speaks) announce(plan);
  return plan;
}

}  // namespace mpirr::launcher
