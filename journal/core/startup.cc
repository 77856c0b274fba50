// Decides what the library does in this process. A preloaded library's constructor runs after those of the libraries
// that the program was linked with, the MPI library's among them, and before the program's own; or
// sooner, if one of those starts MPI (journal/mpi/dispatch.cc).
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "base/fd.h"
#include "base/interpose.h"
#include "base/text.h"
#include "format/layout.h"
#include "journal/chaos/twists.h"
#include "journal/confinement.h"
#include "journal/core/environment.h"
#include "journal/core/module_starts.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/core/rr_footholds.h"
#include "journal/cycles/patching.h"
#include "journal/cycles/reading.h"
#include "journal/inputs/inputs.h"
#include "journal/memory/addresses.h"
#include "journal/memory/heaps.h"
#include "journal/memory/layout.h"

extern "C" void _IO_doallocbuf(FILE* stream);

namespace mpirr::journal {
namespace {

std::string_view variable(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

format::ProcessImage capture_process(char** arguments) {
  format::ProcessImage process{.executable = executable_path(),
                               .arguments = strings_of(arguments),
                               .environment = strings_of(environ),
                               .directory = working_directory(),
                               .pid = static_cast<uint32_t>(getpid()),
                               .parent_pid = static_cast<uint32_t>(getppid()),
                               .output = read_link("/proc/self/fd/1"),
                               .layout = layout_for_replay()};
  rlimit stack{};
  getrlimit(RLIMIT_STACK, &stack);
  process.stack_limit = stack.rlim_cur;
  cpu_set_t cpus{};
  // With these, libgomp's constructor has already bound this thread to its first place.
  const bool is_bound = !variable("OMP_PROC_BIND").empty() || !variable("OMP_PLACES").empty();
  sched_getaffinity(is_bound ? getppid() : 0, sizeof cpus, &cpus);
  for (uint32_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus)) process.cpus.push_back(cpu);
  }
  return process;
}

void start_recording(char** arguments) {
  const std::string& directory = own_settings().rank_directory;
  runtime.mode = Mode::kPassive;
  try {
    const format::ProcessImage process = capture_process(arguments);
    if (own_settings().has_chaos) chaos::read_orders(directory);
    runtime.recorder = new Recorder(directory, own_settings(), process);
    if (char** const placed = place_strings(process)) environ = placed;
  } catch (const std::exception& error) {
    return say("the MPI calls of {} are not journalled: {}", executable_path(), error.what());
  }
  pthread_atfork(nullptr, nullptr, [] { runtime.recorder->leave_to_parent(); });
  adopt_thread(0);
  // A child of the rank has nothing to record.
  if (access((directory + '/' + std::string(format::kJournalName)).c_str(), F_OK) != 0) runtime.mode = Mode::kRecord;
}

// The new journal describes what the program sees, which is the recorded process.
void start_copying(format::ProcessImage process, char** arguments) {
  const format::ProcessImage own = capture_process(arguments);
  if (process.shown_pid == 0) process.shown_pid = process.pid;
  process.executable = own.executable;
  process.pid = own.pid;
  process.output = own.output;
  if (!keeps_addresses()) process.layout = own.layout;
  runtime.recorder = new Recorder(own_settings().new_directory, own_settings(), process);
  runtime.copies = true;
}

void become_recorded_process(const format::ProcessImage& process, char** arguments) {
  runtime.replay->recorded_pid = static_cast<int>(process.shown_pid != 0 ? process.shown_pid : process.pid);
  runtime.replay->recorded_parent = static_cast<int>(process.parent_pid);
  char** const placed = place_strings(process);
  show_recorded_environment(placed != nullptr ? placed : lasting_strings(process.environment));
  check_module_addresses();
  // Tools and debuggers put the executable's path here. Python finds its virtual environment by it.
  if (arguments[0] != nullptr && !process.arguments.empty()) {
    arguments[0] = program_invocation_name = lasting_strings({process.arguments.front()})[0];
  }
  enter_directory(process.directory);
}

void start_replay(char** arguments) {
  const Settings& settings = runtime.replay->settings;
  runtime.isolated = settings.isolated;
  // valgrind 3.19 does not know Landlock's system calls; it is confined before it starts.
  if (!contains(variable("LD_PRELOAD"), "vgpreload")) confine(settings);
  if (settings.has_journal) {
    runtime.replayer = new Replayer(*runtime.replay);
    const auto process = runtime.replayer->journal().process();
    if (!process) throw Error("{} does not say which program ran", runtime.replayer->journal().path());
    if (settings.is_rerun()) runs_under_rr();  // While the environment still tells of this run.
    if (!settings.new_directory.empty()) start_copying(*process, arguments);
    become_recorded_process(*process, arguments);
  }
  pthread_atfork([] { runtime.replay->forking_pid = live_pid(); }, nullptr,
                 [] {
                   if (runtime.replay->rank_pid == 0) runtime.replay->rank_pid = runtime.replay->forking_pid;
                   runtime.mode = Mode::kInert;
                   runtime.copies = false;
                   prepare_forked_child();
                 });
  adopt_thread(0);
  runtime.mode = settings.has_journal ? Mode::kReplay : Mode::kPassive;
}

void choose_mode(char** arguments) {
  const OutsideProgram outside;
  guard_heaps_at_fork();
  meet_new_modules();
  if (join_replay()) {
    try {
      if (reruns() && runtime.replay->rank_pid != 0) confine(runtime.replay->settings);
      return runtime.replay->rank_pid == 0 ? start_replay(arguments) : adopt_thread(0);
    } catch (const std::exception& error) {
      stop_replay(StopReason::kDamaged, error.what());
    }
  }
  const Settings& settings = own_settings();
  if (!settings.scratch.empty()) return;  // A tool, on its way to the rank.
  runtime.isolated = settings.isolated;
  if (!settings.rank_directory.empty()) {
    start_recording(arguments);
  } else if (settings.passive) {
    runtime.mode = Mode::kPassive;
  }
  if (runtime.mode != Mode::kInert) runtime.preload = getenv("LD_PRELOAD");
}

// glibc passes constructors the arguments of main.
[[gnu::constructor]] void start_library(int /*count*/, char** arguments) {
  const ErrnoKeeper keeper;
  choose_mode(arguments);
  runtime.started = true;
  cycles::journal_early_readings();
  if (runtime.mode >= Mode::kRecord) take_standard_input();
  report_unpatched_cycle_counter();
  // Or the MPI library's first message would decide when that goes on the heap.
  current_thread.runs_library_constructor = false;
  if (keeps_addresses()) _IO_doallocbuf(stdout);
}

}  // namespace

const Settings& own_settings() {
  static const Settings* const settings = new Settings(Settings::decode(Environment::current()));
  return *settings;
}

bool join_replay() {
  if (runtime.started || runtime.replay != nullptr) return runtime.replay != nullptr;
  const Settings& settings = own_settings();
  if (settings.scratch.empty() || (!settings.is_child && executable_path() != settings.executable)) return false;
  runtime.replay = new ReplayContext{.settings = settings, .rank_pid = settings.is_child ? -1 : 0};
  if (settings.is_child) return true;
  try {
    const Fd reports(open(runtime.replay->path(kReportsName).c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    clear_scratch_view();
    return true;
  } catch (const std::exception& error) {
    say_line(error.what());
    _exit(kFailureStatus);
  }
}

}  // namespace mpirr::journal
