// The first step of a CallsReplay: what to run, and how.
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/installation.h"
#include "base/text.h"
#include "format/stacks_format.h"
#include "journal/confinement.h"
#include "replay/calls_environment.h"
#include "replay/calls_program.h"
#include "replay/calls_replay.h"
#include "replay/calls_tool.h"
#include "replay/prospects.h"

namespace mpirr::replay {
namespace {

// How much slower than the recording a replay may be before a wait for it ends. docs/journal.md states these.
constexpr uint64_t kPlainSlowdown = 3;
constexpr uint64_t kToolSlowdown = 20;
constexpr uint64_t kSlackMs = 2000;
constexpr uint64_t kTimeAtPromptMs = 24ULL * 3600 * 1000;

journal::Death death_of(const recording::RecordedRank& rank) {
  if (!rank.ended_itself()) return journal::Death::kKill;
  // In MPICH 5, MPI_Abort returns, and the program runs on until the launcher kills it.
  if (rank.end.value().abort_code) return journal::Death::kKill;
  const int signal = rank.ending().signal;
  if (is_fault(signal) || signal == SIGABRT || signal == SIGSYS || signal == SIGTRAP) return journal::Death::kFault;
  return signal == 0 ? journal::Death::kExit : journal::Death::kKill;
}

void set_time_limits(journal::Settings& settings, const recording::RecordedRank& rank,
                     const format::JournalHeader& header) {
  const uint64_t slowdown = settings.exact ? kPlainSlowdown : kToolSlowdown;
  const auto limit = [&](uint64_t recorded_ns) { return recorded_ns / 1'000'000 * slowdown + kSlackMs; };
  const uint64_t last_call_ns = header.start_unix_ns + header.last_ns;
  const uint64_t end_ns = rank.end ? static_cast<uint64_t>(rank.end->time_ns) : header.sealed_unix_ns;
  const uint64_t tail_ns = std::max(end_ns, last_call_ns) - last_call_ns;
  settings.tail_limit_ms = limit(tail_ns);
  settings.patience_ms = limit(header.last_ns + tail_ns);
}

// For a rank that never reached MPI_Init, all that is known is its command.
format::ProcessImage process_without_journal(const recording::RankStart& start) {
  Environment environment = Environment::current();
  for (const auto& [name, value] : start.settings) environment.set(name, value);
  const std::string& name = start.command.at(0);
  return {.executable = require_program(contains(name, "/") ? (fs::path(start.directory) / name).string() : name),
          .arguments = start.command,
          .environment = environment.entries(),
          .directory = start.directory};
}

void set_soft_limit(int resource, rlim_t value) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(value, limit.rlim_max);
  setrlimit(resource, &limit);
}

// Libraries size their thread pools by the affinity, so it gets the recorded number of CPUs, the same ones if it can.
void restore_cpu_count(const std::vector<uint32_t>& recorded) {
  cpu_set_t allowed{};
  if (recorded.empty() || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  for (uint32_t cpu = 0; cpu<CPU_SETSIZE&& static_cast<size_t>(CPU_COUNT(&allowed))> recorded.size(); ++cpu) {
    if (!std::ranges::binary_search(recorded, cpu)) CPU_CLR(cpu, &allowed);
  }
  sched_setaffinity(0, sizeof allowed, &allowed);
}

}  // namespace

CallsReplay::CallsReplay(const recording::RecordedRank& rank, const ReplayRequest& request, CallsStarter starter,
                         std::optional<LiveJob> job)
    : rank_(rank), request_(request), job_(std::move(job)) {
  if (const auto journal_path = rank.journal_path()) {
    journal_.emplace(*journal_path);
    const auto process = journal_->process();
    if (!process || process->arguments.empty()) journal_->fail(format::kFirstRecordOffset, "it names no program");
    process_ = *process;
    modules_ = journal_->modules();
  } else if (request.startup) {
    process_ = process_without_journal(rank.start);
  } else {
    throw Error("rank {} has no journal: {}", rank.start.rank, rank.why_no_journal());
  }

  fs::path program = process_.executable;
  if (request.executable) edits_ = plan_edits(rank, *request.executable, speaks());
  if (request.executable && edits_.empty()) {
    const bool is_here = fs::exists(quiet_status(*request.executable));
    program = require_program((is_here ? fs::absolute(*request.executable) : *request.executable).string());
  } else if (journal_) {
    program = find_recorded_executable(rank, *journal_);
  }

  settings_ = {.rank_directory = rank.directory,
               .isolated = journal::Settings::decode(Environment(process_.environment)).isolated,
               // The rank tells the scratch view's paths from others by this prefix.
               .scratch = fs::canonical(scratch_.path()),
               .executable = fs::canonical(program),
               .has_journal = journal_.has_value(),
               .exact = !request.executable && !request.under,
               .startup = request.startup,
               .supervised = starter == CallsStarter::Supervisor,
               .death = death_of(rank),
               .status = static_cast<uint64_t>(rank.ending().status())};
  if (journal_) {
    settings_.records_cycles = journal::Settings::decode(Environment(process_.environment)).records_cycles;
    set_time_limits(settings_, rank, journal_->header());
    plan_comparison(starter);
    settings_.keeps_addresses = !address_obstacle();
    settings_.stack_guard = process_.layout.stack_guard;
  }
  if (!edits_.empty()) plan_edited_script();
  plan_launch(fs::absolute(program), starter);
  settings_.encode(launch_.environment);
  std::error_code error;
  if (request.keep_files) fs::create_directories(*request.keep_files, error);
  if (error) throw Error("cannot create {} for --keep-files: {}", request.keep_files->string(), error.message());
}

void CallsReplay::plan_edited_script() {
  for (const auto& [path, text] : edits_) settings_.edits.insert(settings_.edits.end(), {path, text});
  if (calls_debugger(edits_)) settings_.tail_limit_ms = settings_.patience_ms = kTimeAtPromptMs;
  // Or what an added print says would be lost in Python's buffer, when the replay stops in the rank's last call.
  process_.arguments.insert(process_.arguments.begin() + 1, "-u");
}

std::optional<std::string> CallsReplay::address_obstacle() const {
  if (!process_.layout.obstacle.empty()) return printable(process_.layout.obstacle);
  if (rank_.start.engine == recording::Engine::Rr) return "the rank was recorded under rr, whose replay keeps them";
  if (process_.layout.stack_top == 0) return "they were not kept when it was made";
  if (request_.under) return "a tool lays memory out in its own way";
  if (request_.executable) return "this is another program";
  return std::nullopt;
}

void CallsReplay::warn_of_addresses() const {
  const std::optional<std::string> obstacle = address_obstacle();
  if (obstacle && !request_.startup) say("note: addresses will not be those of the recording: {}", *obstacle);
}

void CallsReplay::plan_comparison(CallsStarter starter) {
  const auto is_anothers = [&](const auto& saved) { return std::cmp_not_equal(saved.process, process_.pid); };
  std::vector<recording::SavedStack> stacks = recording::read_stacks(rank_);
  std::erase_if(stacks, is_anothers);
  crash_ = recording::last_crash(stacks);
  signals_ = recording::read_outside_signals(rank_.directory / format::kStacksName);
  std::erase_if(signals_, is_anothers);

  settings_.compares_files = settings_.exact && rank_.start.notes_outputs;
  // Under a debugger nothing tells what a crash handler prints from the rest.
  settings_.compares_errors = settings_.compares_files && (starter == CallsStarter::Supervisor || !crash_);
  if (journal_.value().header().version > 1) {
    for (const auto& signal : std::exchange(signals_, {}))
      settings_.recorded_signals |= journal::signal_bit(signal.signal);
    return;
  }
  // Format 1 has no signals, so the replay ends where one ended the rank.
  final_signal_ = final_outside_signal(rank_);
  if (final_signal_ != 0) {
    settings_.death = journal::Death::kKill;
    settings_.last_own_call = std::ranges::find(signals_, final_signal_, &recording::OutsideSignal::signal)->call;
    settings_.withheld_signals = journal::signal_bit(final_signal_);
  }
  // A watchdog that kept still would bark at a slower replay.
  if (rank_.start.notes_outputs && !request_.executable &&
      std::ranges::count(signals_, SIGALRM, &recording::OutsideSignal::signal) == 0)
    settings_.withheld_signals |= journal::signal_bit(SIGALRM);
}

void CallsReplay::plan_launch(const fs::path& program, CallsStarter starter) {
  const std::string& scratch = settings_.scratch;
  const fs::path temporary = fs::path(scratch) / journal::kTemporaryName;
  fs::create_directory(temporary);

  Environment environment = replay_environment(process_);
  if (job_) {
    job_->adapt_environment(environment, program);
  } else {
    if (!request_.startup) make_singleton(environment);
    environment.set("TMPDIR", temporary.string());
  }
  if (!settings_.exact) add_tool_settings(environment);
  environment.prepend("LD_PRELOAD", preloadable_part(journal::kLibraryName).string());
  settings_.preload = environment.get("LD_PRELOAD").value_or("");

  const LibraryChoice libraries = choose_libraries(rank_, modules_);
  rebuilt_ = libraries.changed;
  if (!libraries.changed.empty() && speaks() && (!request_.executable || !edits_.empty())) {
    say("warning: rebuilt since rank {} was recorded: {}", rank_.start.rank, printable(join(libraries.changed, ", ")));
  }
  settings_.substitutes = libraries.substitutes;
  if (!libraries.substitutes.empty()) {
    link_substitutes(libraries.substitutes, scratch + "/lib");
    environment.prepend("LD_LIBRARY_PATH", scratch + "/lib");
  }

  const std::vector<std::string> tool = request_.under ? parse_tool(*request_.under) : std::vector<std::string>();
  if (is_valgrind(tool)) settings_.writable = prepare_valgrind_outputs(tool);
  // Otherwise the rank confines itself, a little later, and leaves the tool or the debugger free.
  const bool confines_early = starter == CallsStarter::Supervisor && (tool.empty() || is_valgrind(tool));

  launch_ = {.arguments = process_.arguments, .program = program, .environment = std::move(environment)};
  if (!tool.empty()) {  // It runs where the user is, and the rank then enters its own directory.
    launch_.program = tool.front();
    launch_.arguments.front() = program;
    launch_.arguments.insert(launch_.arguments.begin(), tool.begin(), tool.end());
  } else {
    launch_.directory = fs::is_directory(quiet_status(process_.directory)) ? fs::path(process_.directory) : temporary;
  }
  launch_.before_exec = [this, confines_early] {
    set_soft_limit(RLIMIT_CORE, 0);
    if (process_.stack_limit != 0) set_soft_limit(RLIMIT_STACK, process_.stack_limit);
    if (!job_) restore_cpu_count(process_.cpus);
    if (settings_.keeps_addresses) journal::turn_off_address_randomisation();
    if (confines_early) journal::confine(settings_);
  };
}

}  // namespace mpirr::replay
