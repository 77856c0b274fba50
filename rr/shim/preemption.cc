#include "rr/shim/preemption.h"

#include <sys/time.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "base/interpose.h"
#include "rr/protocol.h"
#include "rr/shim/blocked_threads.h"
#include "rr/shim/cures.h"
#include "rr/shim/held_signals.h"

namespace {

constexpr timeval kTimeBetweenLooks{1, 0};
// Once the trace has been cut, nothing more is lost by preempting.
constexpr timeval kTimeSlice{0, 20'000};
constexpr int kSamples = 100;
constexpr useconds_t kNapMicroseconds = 200;
constexpr int kMostNaps = 1000;
constexpr uint64_t kLeastRunNanoseconds = 100'000;
constexpr size_t kMostPlacesInSpin = 25;

bool rr_wants_timer = false;
bool has_preempted = false;
pid_t computing_thread = 0;  // The last that rr resumed, unless that was into a system call.
pid_t calling_thread = 0;    // The last that it did resume into one, or on from one.

bool has_waiting_sibling(pid_t thread) {
  std::error_code error;
  for (std::filesystem::directory_iterator task("/proc/" + std::to_string(thread) + "/task", error), end; task != end;
       task.increment(error)) {
    std::string status;
    std::getline(std::ifstream(task->path() / "stat"), status);
    if (status.substr(status.rfind(')') + 1).starts_with(" t")) return true;
  }
  return false;
}

// On a busy CPU, a thread that has not run since the last sample would seem to spin. False if it does not get to run.
bool let_run(pid_t thread) {
  const auto run_time_ns = [path = "/proc/" + std::to_string(thread) + "/schedstat"] {
    uint64_t time = 0;
    std::ifstream(path) >> time;
    return time;
  };
  const uint64_t start = run_time_ns();
  for (int nap = 0; nap < kMostNaps; ++nap) {
    usleep(kNapMicroseconds);
    if (run_time_ns() > start + kLeastRunNanoseconds) return true;
  }
  return false;
}

enum class Conduct { Works, Spins, HasStopped };

// A thread spins if it is at few places, and always with the same registers at each.
Conduct watch_conduct(pid_t thread) {
  std::map<uint64_t, std::string> states;
  for (int sample = 0; sample < kSamples; ++sample) {
    siginfo_t stop{};
    ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
    TEMP_FAILURE_RETRY(MPIRR_LIBC(waitid)(P_PID, thread, &stop, WSTOPPED | WNOWAIT | __WALL));
    // The low byte is SIGTRAP, or SIGSTOP in the process that rr started.
    if (stop.si_status >> 8 != PTRACE_EVENT_STOP) return Conduct::HasStopped;

    struct {
      user_regs_struct general;
      user_fpregs_struct floating;
    } registers{};
    ptrace(PTRACE_GETREGS, thread, nullptr, &registers.general);
    ptrace(PTRACE_GETFPREGS, thread, nullptr, &registers.floating);
    ptrace(PTRACE_CONT, thread, nullptr, nullptr);
    const std::string state(reinterpret_cast<const char*>(&registers), sizeof registers);
    const bool is_in_syscall = static_cast<int64_t>(registers.general.orig_rax) >= 0;
    if (is_in_syscall || states.try_emplace(registers.general.rip, state).first->second != state ||
        states.size() > kMostPlacesInSpin) {
      return Conduct::Works;
    }
    if (!let_run(thread)) return Conduct::Works;
  }
  return Conduct::Spins;
}

// A thread that has stopped by itself may still have our interrupt to come, which rr expects only after its own.
bool needs_interrupt(pid_t thread) {
  if (!has_waiting_sibling(thread)) return false;
  if (has_preempted) return true;
  const Conduct conduct = watch_conduct(thread);
  has_preempted = conduct == Conduct::Spins;
  return conduct != Conduct::Works;
}

// rr interrupts the thread when this fails with EINTR.
int wait_or_preempt(idtype_t kind, id_t id, siginfo_t* change, int options) {
  const auto next = MPIRR_LIBC(waitid);
  const auto thread = static_cast<pid_t>(id);
  if (!rr_wants_timer || kind != P_PID || thread != computing_thread) return next(kind, id, change, options);
  tick_every(has_preempted ? kTimeSlice : kTimeBetweenLooks);
  int error = 0;
  do {
    error = next(kind, id, change, options) == 0 ? 0 : errno;
  } while (error == EINTR && !needs_interrupt(thread));
  tick_every({});
  errno = error;
  return error == 0 ? 0 : -1;
}

// Whether rr is to be spared this change of a thread's, which has then been resumed.
bool hides(pid_t thread, int stop_code) {
  if (has_preempted || (thread != computing_thread && thread != calling_thread)) return false;
  return hide_signal(thread, stop_code, thread == computing_thread ? PTRACE_CONT : PTRACE_SYSCALL);
}

}  // namespace

void tick_every(timeval interval) {
  const itimerval timer{interval, interval};
  MPIRR_LIBC(setitimer)(ITIMER_REAL, &timer, nullptr);
}

void note_ptrace_request(__ptrace_request request, pid_t thread) {
  if (request != PTRACE_CONT && request != PTRACE_SYSCALL && request != PTRACE_SINGLESTEP) return;
  if (request == PTRACE_CONT || thread == computing_thread) computing_thread = request == PTRACE_CONT ? thread : 0;
  calling_thread = request == PTRACE_SYSCALL ? thread : 0;
  watch_for_blocking(computing_thread);
}

MPIRR_INTERPOSE(int, setitimer, (__itimer_which_t which, const itimerval* value, itimerval* old_value)) {
  if (!applies(mpirr::rr::kCureNoCounters)) return MPIRR_LIBC(setitimer)(which, value, old_value);
  rr_wants_timer = timerisset(&value->it_value);
  return 0;
}

MPIRR_INTERPOSE(int, waitid, (idtype_t kind, id_t id, siginfo_t* change, int options)) {
  for (;;) {
    const int result = wait_or_preempt(kind, id, change, options);
    if (result != 0 || change->si_code != CLD_TRAPPED || !hides(change->si_pid, change->si_status)) return result;
  }
}

// rr 5.6 waits with this one while a single thread can run.
MPIRR_INTERPOSE(pid_t, waitpid, (pid_t pid, int* status, int options)) {
  for (;;) {
    const pid_t thread = MPIRR_NEXT(waitpid)(pid, status, options);
    if (thread <= 0 || status == nullptr || !WIFSTOPPED(*status) || !hides(thread, *status >> 8)) return thread;
  }
}
