#include "journal/core/stop.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <set>

#include "base/ending.h"
#include "base/error.h"
#include "base/fd.h"
#include "journal/core/modules.h"
#include "journal/core/position.h"
#include "journal/core/replayer.h"
#include "journal/stacks/signals.h"

// The empty statement keeps the call, and both arguments, for a debugger to see.
[[gnu::noinline]] void mpirr_replay_stops(int reason, const char* message) {
  __asm__ volatile("" : : "r"(reason), "r"(message) : "memory");
}

// The process may lack these. They are weak rather than found with dlsym, which is not safe in a signal handler.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void _gfortran_flush_i4(int* unit);
[[gnu::weak, gnu::visibility("default")]] int __lsan_do_recoverable_leak_check();
[[gnu::weak, gnu::visibility("default")]] void heaptrack_stop();
}

namespace mpirr::journal {
namespace {

constexpr unsigned kSecondsToFlush = 5;

constinit std::atomic<bool> stopping;
constinit std::atomic<int> stop_status;
constinit std::mutex topics_mutex;

std::set<std::string, std::less<>>& topics() {
  static auto* const told = new std::set<std::string, std::less<>>;
  return *told;
}

// Does what exit() would for output and for tools, without running the program's own exit handlers.
void flush_before_exit() {
  // Whoever holds a stream's lock may never let go of it: another thread, or the code that a signal has interrupted.
  alarm(kSecondsToFlush);
  struct sigaction action {};
  action.sa_handler = SIG_IGN;  // This drops one of the program's that is pending.
  __sigaction(SIGALRM, &action, nullptr);
  action.sa_handler = [](int) { _exit(stop_status); };
  __sigaction(SIGALRM, &action, nullptr);
  const sigset_t alarm_only = signal_set({SIGALRM});
  pthread_sigmask(SIG_UNBLOCK, &alarm_only, nullptr);
  current_thread.outside_at_exit = current_thread.outside;
  std::fflush(nullptr);
  if (_gfortran_flush_i4 != nullptr) _gfortran_flush_i4(nullptr);
  alarm(0);
  if (__lsan_do_recoverable_leak_check != nullptr) __lsan_do_recoverable_leak_check();
  if (heaptrack_stop != nullptr) heaptrack_stop();
}

}  // namespace

std::string send_report(StopReason reason, std::string_view text, const Place& place) {
  Report report{.reason = reason, .text = std::string(text), .call = mpirr_position.call};
  if (place.function != nullptr) {
    report.call = place.call;
    report.function = place.function;
    const auto site = reinterpret_cast<uintptr_t>(place.site);
    for (const LoadedModule& loaded : loaded_modules()) {
      if (!loaded.range.holds(site)) continue;
      report.module = loaded.module.path;
      report.build_id = loaded.module.build_id;
      report.offset = site - loaded.range.load_address;
    }
  }
  std::string message = describe(report, "");
  const Fd reports(open(runtime.replay->path(kReportsName).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!write_all(reports.get(), encode(report)) || !runtime.replay->settings.supervised) say_line(message);
  return message;
}

void stop_replay(StopReason reason, std::string_view text, const Place& place) {
  const OutsideProgram outside;
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGTRAP);  // A breakpoint would take the program's handler away.
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  if (stopping.exchange(true)) {
    for (;;) pause();
  }
  if (reason != StopReason::kNeedsPeer)
    stop_status = is_recorded_end(reason) ? static_cast<int>(runtime.replay->settings.status) : kFailureStatus;
  mpirr_replay_stops(static_cast<int>(reason), send_report(reason, text, place).c_str());
  flush_before_exit();
  _exit(stop_status);
}

bool is_stopping() { return stopping; }

void warn_replay(std::string_view text, const Place& place) {
  const Unnoticed unnoticed;
  send_report(StopReason::kWarning, text, place);
}

void note_difference(std::string_view text, const Place& place) {
  if (runtime.replayer->count_difference() > 1) return;
  const Unnoticed unnoticed;
  mpirr_position.first_difference = std::max<uint64_t>(place.function != nullptr ? place.call : mpirr_position.call, 1);
  send_report(StopReason::kDifference, text, place);
}

bool is_known(std::string_view topic) {
  const std::lock_guard lock(topics_mutex);
  return topics().contains(topic);
}

bool is_news(std::string_view topic) {
  const std::lock_guard lock(topics_mutex);
  return !topics().contains(topic) && topics().emplace(topic).second;
}

}  // namespace mpirr::journal
