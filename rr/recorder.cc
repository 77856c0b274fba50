#include "rr/recorder.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/installation.h"
#include "base/janitor.h"
#include "base/node_cache.h"
#include "base/process.h"
#include "base/procfs.h"
#include "base/quantities.h"
#include "base/text.h"
#include "rr/command.h"
#include "rr/header.h"

namespace mpirr::rr {
namespace {

// Generous, since all ranks of a node may be starting at once from a slow file system.
constexpr std::chrono::seconds kTrialLimit{60};

constexpr std::string_view kOwnRrName = "rr";
constexpr std::string_view kRrVariable = "MPIRR_RR";
constexpr std::string_view kCountersVariable = "MPIRR_RR_COUNTERS";

std::string kernel_setting(const char* name) {
  return std::string(trim(read_system_file(fs::path("/proc/sys/kernel") / name).value_or("")));
}

// rr's last words are a backtrace, and its first are the cause.
std::string first_words(const Captured& run) {
  if (!run.ending) return "it hung";
  for (const std::string_view line : split(run.output, '\n')) {
    // A number is the trial's own output.
    if (!trim(line).empty() && !parse_integer<int>(line)) return printable(trim(line));
  }
  return fmt::format("it ended with {}", run.ending->describe());
}

// A warning counts as a failure: rr gives one where a CPU's counters are known to be inexact.
Captured run_trial(Launch rr, const Recorder& recorder) {
  if (recorder.counters && Environment::current().get(kCountersVariable) != "1") std::erase(rr.arguments, kQuietFlag);
  return run_captured(rr, kTrialLimit);
}

// Empty if it worked.
std::string try_out(const Recorder& recorder) {
  const TemporaryDirectory scratch;
  const fs::path trace = scratch.path() / "trace";
  const Fd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
  // A virtual machine may count well enough for one process, yet not find the moments at which rr preempted two.
  const char* compete = "count() { i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; }; count & count; wait; echo $$";
  Launch command{.arguments = {"sh", "-c", recorder.counters ? compete : "echo $$"}, .program = "/bin/sh"};
  command.environment.unset("LD_PRELOAD");
  const Captured recorded = run_trial(record_command(recorder, command, {trace, nowhere.get()}), recorder);
  if (!recorded.succeeded() || !parse_integer<int>(trim(recorded.output))) return first_words(recorded);
  if (!recorder.counters) forget_forced_ticks(trace);
  const Captured replayed = run_trial(replay_command(recorder.program, trace, recorder.counters, {"-a"}), recorder);
  return replayed.succeeded() && replayed.output == recorded.output ? "" : first_words(replayed);
}

std::string remedy_for(const std::string& failure) {
  if (Environment::current().has("RUNNING_UNDER_RR")) return "rr cannot record inside another recording";
  if (parse_integer<int>(kernel_setting("yama/ptrace_scope")).value_or(0) > 1) {
    return "have kernel.yama.ptrace_scope set to 1 or 0";
  }
  if (contains(failure, "PTRACE") || contains(failure, "ptrace") || contains(failure, "seccomp")) {
    return "allow ptrace (in a container: --cap-add=SYS_PTRACE --security-opt seccomp=unconfined)";
  }
  return fmt::format("name a newer rr in {}", kRrVariable);
}

void check_limits() {
  // rr gives its own descriptors numbers around 1000, and aborts if it cannot.
  constexpr rlim_t kNeeded = 1024;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (limit.rlim_cur < kNeeded) throw Error("ulimit -n is {}, and rr needs {}; raise it", limit.rlim_cur, kNeeded);
  // It makes a file for each thread's buffer.
  if (file_size_limit() >= kBufferSize) return;
  throw Error("ulimit -f is {}, and rr needs {}; raise it", format_size(file_size_limit()), format_size(kBufferSize));
}

// A way has the letters c for counters, b for the buffer, and w if that needs the shim's watch.
Recorder recorder_for(const Program& program, std::string_view way) {
  return {program, contains(way, "c"), contains(way, "b"), contains(way, "w")};
}

// The first way that works; then a colon, and why counters failed.
std::string find_working_way(const Program& program, bool may_count) {
  std::string failure;
  std::string with_counters;
  for (const std::string_view way : {"cb", "cbw", "c", "b", "bw", ""}) {
    if (contains(way, "c") && !may_count) continue;
    failure = try_out(recorder_for(program, way));
    if (failure.empty()) return fmt::format("{}:{}", way, contains(way, "c") ? "" : with_counters);
    if (contains(way, "c")) with_counters = failure;
  }
  throw Error("{} fails here ({}); {}", program.path.string(), failure, remedy_for(failure));
}

// A failure may pass, so it is remembered only for the ranks that start in the same minute.
std::string share_failure(const std::string& circumstances, const std::function<std::string()>& search) {
  const std::string key = fmt::format("{} {}", circumstances, time(nullptr) / 60);
  std::string outcome = remember_on_node("rr-trial", key, [&] {
    try {
      return search();
    } catch (const Error& error) {
      return fmt::format("!{}", error.what());
    }
  });
  if (outcome.starts_with('!')) throw Error("{}", outcome.substr(1));
  return outcome;
}

// The portable tarball has one with its own glibc and loader, which are none of the rank's business. The loader would
// split an absolute path at its colons, and rr's LD_PRELOAD at its spaces.
std::optional<Program> find_own_rr() {
  if (!fs::exists(parts_directory() / kOwnRrName)) return std::nullopt;
  const fs::path root = preloadable_part(kOwnRrName);
  return Program{.path = root / "bin/rr",
                 .start = {root / "bin/ld.so", "--library-path", "$ORIGIN/../lib", root / "bin/rr",
                           fmt::format("--resource-path={}", root.string())}};
}

Program locate_rr() {
  const std::optional<std::string> named = Environment::current().get(kRrVariable);
  if (const std::optional<Program> own = named ? std::nullopt : find_own_rr()) return *own;
  const std::optional<fs::path> found = find_program(named.value_or("rr"));
  if (!found && named) throw Error("{} is {}, which cannot be run; correct it", kRrVariable, shell_quote(*named));
  if (!found) throw Error("rr is not in PATH; install it (apt install rr), or name it in {}", kRrVariable);
  return {.path = fs::absolute(*found), .start = {fs::absolute(*found)}};
}

}  // namespace

Program find_rr() {
  Program rr = locate_rr();
  rr.version = remember_on_node("rr-version", file_identity(rr.path), [&] {
    Launch ask{.arguments = rr.start};
    ask.arguments.emplace_back("--version");
    ask.environment.unset("LD_PRELOAD");
    const Captured run = run_captured(ask, kTrialLimit);
    const auto words = split(trim(run.output), ' ');
    if (!run.succeeded() || words.size() < 3 || words[0] != "rr") {
      throw Error("{} is not a working rr ({}); name one in {}", rr.path.string(), first_words(run), kRrVariable);
    }
    return std::string(words[2]);
  });
  return rr;
}

Probe probe(bool afresh) {
  try {
    const Program program = find_rr();
    check_limits();
    const std::string wish = Environment::current().get(kCountersVariable).value_or("");
    const bool may_count = wish != "0" && has_hardware_counter();
    // Containers on one node may share the cache and differ in what they allow.
    std::string circumstances = fmt::format("{} {} {} {} {} {}", file_identity(program.path), may_count, wish,
                                            kernel_setting("perf_event_paranoid"), kernel_setting("yama/ptrace_scope"),
                                            Environment::current().has("RUNNING_UNDER_RR"));
    for (const char* label : {"CapEff", "Seccomp", "Seccomp_filters"})
      circumstances += labelled_value("/proc/self/status", label);
    const auto search = [&] { return find_working_way(program, may_count); };
    const auto shared_search = [&] { return share_failure(circumstances, search); };
    const std::string outcome = afresh ? search() : remember_on_node("rr-way", circumstances, shared_search);
    const std::string way = outcome.substr(0, outcome.find(':'));
    return {.recorder = recorder_for(program, way),
            .counter_problem = outcome.substr(std::min(way.size() + 1, outcome.size()))};
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
}

bool has_hardware_counter() {
  perf_event_attr event{.type = PERF_TYPE_HARDWARE, .size = sizeof event, .config = PERF_COUNT_HW_BRANCH_INSTRUCTIONS};
  event.exclude_kernel = 1;
  return static_cast<bool>(Fd(static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC))));
}

}  // namespace mpirr::rr
