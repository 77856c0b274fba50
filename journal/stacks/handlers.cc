#include "journal/stacks/handlers.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <optional>
#include <utility>

#include "journal/core/crossing.h"
#include "journal/core/probe.h"
#include "journal/core/recorder.h"
#include "journal/cycles/traps.h"
#include "journal/signals/deferral.h"
#include "journal/signals/safe_point.h"
#include "journal/stacks/capture.h"
#include "journal/stacks/control.h"
#include "journal/stacks/outside_signals.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal::stacks {
namespace {

constexpr std::array kCrashSignals = {SIGILL, SIGABRT, SIGBUS, SIGFPE, SIGSEGV};
// Some runtimes, such as Java's and Julia's, take faults as a matter of course.
constexpr int kMostHandledSignalsSaved = 16;
// The program's handler for SIGSEGV may come to run here too. Untouched pages cost nothing.
constexpr size_t kSignalStackSize = 1 << 20;
constexpr int kFlagsThatWeSet = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | static_cast<int>(SA_RESETHAND);

// The action that a crash handler stands in front of. The kernel holds its mask and its other flags.
struct CoveredAction {
  std::atomic<Handler> handler;  // Null is SIG_DFL.
  std::atomic<int> flags;
};

// Code that goes past our sigaction sees our handler, and may call or restore it later. What covers that code's
// handler must therefore be a second one, or the two would pass the signal round for ever.
enum Layer { kFromLoad, kFromInit, kLayerCount };
std::array<std::array<CoveredAction, NSIG>, kLayerCount> covered_actions;

// A child of fork saves nothing, and a child of vfork must not change our tables. 0 if we watch none.
std::atomic<long> watched_process;
std::atomic<int> handled_signals;
std::atomic<bool> has_mpi_started;
// Of signal_bit(): those for which the program has set a handler. The library's own need not be there in a replay.
std::atomic<uint64_t> programs_signals;
std::atomic<bool> defers_signals;

struct HandledCrash {
  int signal = 0;
  bool was_blocked = false;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local HandledCrash handled_crash;

bool is_blocked(int signal) {
  const OutsideProgram outside;
  sigset_t mask;
  pthread_sigmask(SIG_BLOCK, nullptr, &mask);
  return sigismember(&mask, signal) == 1;
}

bool is_watched_process() { return watched_process != 0 && watched_process == own_process(); }
bool is_crash_signal(int signal) { return std::ranges::count(kCrashSignals, signal) != 0; }

// Undoes SA_RESETHAND, which Open MPI sets, after a fault that was not the program's.
void stay(int signal, Handler handler) {
  struct sigaction action {};
  if (__sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_sigaction = handler;
  __sigaction(signal, &action, nullptr);
}

// A debugger is to see a crash once, and tools have handlers of their own.
bool saves_crashes() {
  if (runtime.replay == nullptr) return true;
  const Settings& settings = runtime.replay->settings;
  return (settings.supervised && settings.exact) || !settings.new_directory.empty();
}
bool is_deferred(int signal) { return defers_signals && (programs_signals & signal_bit(signal)) != 0; }
bool is_cycle_trap(int signal) { return signal == SIGILL && cycles::has_traps(); }
bool is_covered(int signal) {
  if (is_crash_signal(signal)) return saves_crashes() || is_cycle_trap(signal);
  return is_deferred(signal) || (has_mpi_started && is_watched_signal(signal));
}

bool is_journals_bus_error(const siginfo_t& info) {
  const Unnoticed unnoticed;
  return runtime.recorder != nullptr && runtime.recorder->survive_bus_error(info.si_addr);
}

template <Layer kLayer>
void on_crash(int signal, siginfo_t* info, void* context) {
  auto& interrupted = *static_cast<ucontext_t*>(context);
  if (info->si_code > 0 && (resume_after_probe(interrupted) || cycles::resume_after_trap(interrupted) ||
                            (signal == SIGBUS && is_journals_bus_error(*info))))
    return stay(signal, on_crash<kLayer>);
  Handler handler = covered_actions[kLayer][signal].handler;
  if (reinterpret_cast<void*>(handler) == reinterpret_cast<void*>(SIG_IGN)) {
    if (info->si_code <= 0) return;
    handler = nullptr;  // A fault cannot be ignored.
  }
  await_end_of_job();
  const bool is_worth_saving = handler == nullptr || (handled_signals < kMostHandledSignalsSaved &&
                                                      ++handled_signals <= kMostHandledSignalsSaved);
  if (is_worth_saving && is_watched_process()) save_stack(signal, static_cast<const ucontext_t*>(context));
  if (is_watched_process()) note_arrival(signal, *info);
  if (handler != nullptr) {
    const HandledCrash outer = std::exchange(handled_crash, {signal, is_blocked(signal)});
    handler(signal, info, context);  // The kernel passes three arguments to either kind of handler.
    handled_crash = outer;
    return;
  }
  if (runtime.recorder != nullptr && is_watched_process()) runtime.recorder->note_fatal_signal(signal);
  const struct sigaction default_action {};
  __sigaction(signal, &default_action, nullptr);
  deliver_again(signal, *info);
}

void on_watched_signal(int signal, siginfo_t* info, void* context) {
  const Handler handler = covered_actions[kFromInit][signal].handler;
  // A debugger goes on in copies of the process.
  if (runtime.mode != Mode::kReplay && !is_watched_process()) {
    const struct sigaction default_action {};
    if ((covered_actions[kFromInit][signal].flags & SA_RESETHAND) != 0) __sigaction(signal, &default_action, nullptr);
    return handler(signal, info, context);
  }
  if (is_deferred(signal)) return on_deferrable_signal(signal, info, context);
  if (!is_withheld(signal) || !is_from_outside(signal, *info)) run_noted(handler, info, context);
}

constexpr std::array<Handler, kLayerCount> kCrashHandlers = {on_crash<kFromLoad>, on_crash<kFromInit>};

// kLayerCount if the handler is none of ours.
Layer layer_of(const struct sigaction& action) {
  if (action.sa_sigaction == on_watched_signal) return kFromInit;
  return static_cast<Layer>(std::ranges::find(kCrashHandlers, action.sa_sigaction) - kCrashHandlers.begin());
}

void cover(int signal, Layer layer) {
  struct sigaction action {};
  if (__sigaction(signal, nullptr, &action) != 0) return;
  // An ignored signal stays ignored across exec, which a handler would undo.
  if ((action.sa_handler == SIG_IGN && !is_cycle_trap(signal)) || layer_of(action) != kLayerCount) return;
  if (action.sa_handler == SIG_DFL && !is_crash_signal(signal)) return;
  covered_actions[layer][signal].handler = action.sa_sigaction;
  covered_actions[layer][signal].flags = action.sa_flags & kFlagsThatWeSet;
  action.sa_sigaction = is_crash_signal(signal) ? kCrashHandlers[layer] : on_watched_signal;
  // After a stack overflow, a handler can run nowhere but on the signal stack.
  action.sa_flags |= signal == SIGSEGV || is_deferred(signal) ? SA_SIGINFO | SA_ONSTACK : SA_SIGINFO;
  if (is_cycle_trap(signal)) action.sa_flags |= SA_NODEFER;
  if (is_deferred(signal)) {
    action.sa_flags &= ~SA_RESETHAND;
    sigaddset(&action.sa_mask, kNudgeSignal);
  }
  __sigaction(signal, &action, nullptr);
}

// Shows the program the old action as it had set it, and covers the new one.
void after_program_call(int signal, bool changed, struct sigaction& old) {
  if (changed && is_watched_signal(signal) && !current_thread.is_librarys()) programs_signals |= signal_bit(signal);
  if (!is_covered(signal)) return;
  const Layer layer = layer_of(old);
  if (layer != kLayerCount) {
    old.sa_sigaction = covered_actions[layer][signal].handler;
    old.sa_flags = (old.sa_flags & ~kFlagsThatWeSet) | covered_actions[layer][signal].flags;
    sigdelset(&old.sa_mask, kNudgeSignal);
  }
  if (changed && (runtime.mode == Mode::kReplay || is_watched_process())) {
    cover(signal, layer == kFromLoad ? kFromLoad : kFromInit);
  }
}

void on_request_for_stack(int /*signal*/, siginfo_t* /*info*/, void* context) {
  save_stack(0, static_cast<const ucontext_t*>(context));
  const uint64_t blocked = ~(uint64_t{1} << (kGentleKillSignal - 1));
  while (true) syscall(SYS_ppoll, nullptr, 0, nullptr, &blocked, sizeof blocked);
}

// Fortran's run-time errors end here, and so do most programs that find something wrong.
void on_program_exit(int status, void* /*unused*/) {
  await_end_of_job();
  if (!runtime.claimed || runtime.recorder == nullptr || !is_watched_process()) return;
  runtime.recorder->note_exit(status);
  if (status != 0) save_stack(format::kStackAtExit, nullptr);
}

void give_main_thread_a_signal_stack() {
  stack_t stack{};
  if (sigaltstack(nullptr, &stack) != 0 || (stack.ss_flags & SS_DISABLE) == 0) return;
  void* memory =
      mmap(nullptr, kSignalStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) return;
  mprotect(memory, 1, PROT_NONE);  // A guard page.
  stack = {.ss_sp = memory, .ss_flags = 0, .ss_size = kSignalStackSize};
  sigaltstack(&stack, nullptr);
}

sighandler_t after_signal_call(int signal, sighandler_t old_handler) {
  struct sigaction old {};
  old.sa_handler = old_handler;
  if (old_handler != SIG_ERR) after_program_call(signal, true, old);
  return old.sa_handler;
}

}  // namespace

bool is_in_crash_handler() {
  // siglongjmp leaves a handler unseen, but for the mask that it restores.
  if (handled_crash.was_blocked && !is_blocked(handled_crash.signal)) handled_crash = {};
  return handled_crash.signal != 0;
}

void defer_program_handlers() {
  if (watched_process == 0) return;
  watched_process = own_process();
  defers_signals = true;
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_deferred(signal)) cover(signal, kFromInit);
  }
}

void cover_library_handlers() {
  if (watched_process == 0 || has_mpi_started.exchange(true)) return;
  watched_process = own_process();
  for (int signal = 1; signal < NSIG; ++signal) {
    if (is_covered(signal)) cover(signal, kFromInit);
  }
}

MPIRR_ENTRY(int, sigaction, (int number, const struct sigaction* action, struct sigaction* old)) {
  const SafePoint point;
  struct sigaction previous {};
  std::optional<struct sigaction> wanted = action != nullptr ? std::optional(*action) : std::nullopt;
  if (wanted) cycles::without_trap(&action->sa_mask, wanted->sa_mask);
  if (MPIRR_NEXT(sigaction)(number, wanted ? &*wanted : nullptr, &previous) != 0) return -1;
  after_program_call(number, action != nullptr, previous);
  if (old != nullptr) *old = previous;
  return 0;
}

MPIRR_ENTRY(sighandler_t, signal, (int number, sighandler_t handler)) {
  const SafePoint point;
  return after_signal_call(number, MPIRR_NEXT(signal)(number, handler));
}

// What `signal` means to a program compiled as strict ISO C.
MPIRR_ENTRY(sighandler_t, __sysv_signal, (int number, sighandler_t handler)) {
  const SafePoint point;
  return after_signal_call(number, MPIRR_NEXT(__sysv_signal)(number, handler));
}

[[gnu::constructor]] static void install_handlers() {
  const Unnoticed unnoticed;
  const bool is_replay = join_replay();
  const Settings& settings = own_settings();
  // Of a replay's processes, neither the rank's children nor a tool on its way to the rank are watched.
  if (!settings.scratch.empty() && (!is_replay || settings.is_child)) return;
  const std::string& own = settings.new_directory.empty() ? settings.scratch : settings.new_directory;
  const std::string& directory = is_replay ? own : settings.rank_directory;
  if (directory.empty() || !prepare_capture(directory)) return;
  watched_process = own_process();
  if (cycles::has_traps()) cover(SIGILL, kFromLoad);
  cycles::arm_traps();
  if (!saves_crashes()) return;
  give_main_thread_a_signal_stack();
  for (const int signal : kCrashSignals) cover(signal, kFromLoad);
  if (!is_replay || settings.is_rerun()) on_exit(on_program_exit, nullptr);
  if (is_replay && settings.new_directory.empty()) return;

  struct sigaction action {};
  action.sa_sigaction = on_request_for_stack;
  action.sa_flags = SA_SIGINFO;
  sigfillset(&action.sa_mask);
  __sigaction(kSaveStackSignal, &action, nullptr);
}

}  // namespace mpirr::journal::stacks
