#include "rr/shim/preemption.h"

#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <string>

#include "base/interpose.h"
#include "rr/protocol.h"
#include "rr/shim/blocked_threads.h"
#include "rr/shim/cures.h"
#include "rr/shim/held_signals.h"
#include "rr/shim/program_threads.h"
#include "rr/shim/spins.h"
#include "rr/shim/switches.h"

namespace {

using namespace std::chrono_literals;
using Moment = std::chrono::steady_clock::time_point;

// A study may take 20 ms. Sooner than this, it is only for a thread in a loop where one has spun before.
constexpr std::chrono::microseconds kFirstStudy = 200ms;
constexpr std::chrono::microseconds kFirstLookAfterSpin = 1ms;
constexpr std::chrono::microseconds kLongestLookAway = 800ms;
// Once the trace has been cut, nothing more is lost by preempting.
constexpr std::chrono::microseconds kTimeSlice = 20ms;

bool rr_wants_timer = false;
bool has_preempted = false;
bool has_met_spin = false;
bool has_stray_interrupt = false;  // One of ours, which rr does not expect, may yet stop the thread.
bool is_turn_over = false;         // The thread has been stopped where rr resumed it, for rr to preempt.
pid_t computing_thread = 0;        // The last that rr resumed, unless that was into a system call.
pid_t calling_thread = 0;          // The last that it did resume into one, or on from one.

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

// A thread may also wait for another by system calls that never block. At an event, rr can preempt it exactly.
void end_long_turn(pid_t thread) {
  static pid_t owner = 0;
  static Moment since;
  const Moment now = std::chrono::steady_clock::now();
  if (std::exchange(owner, thread) != thread) since = now;
  if (now - since < kFirstStudy) return;
  since = now;
  if (has_waiting_sibling(thread) && is_between_instructions(thread))
    is_turn_over = has_stray_interrupt = trace(PTRACE_INTERRUPT, thread) == 0;
}

// One wait of rr's for a thread that computes.
class Vigil {
 public:
  explicit Vigil(pid_t thread) : thread_(thread) { set_alarm(); }

  // At the alarm: whether rr is to interrupt the thread.
  bool needs_interrupt() {
    const bool is_needed = has_waiting_sibling(thread_) && (has_preempted || look());
    interval_ = std::min(2 * interval_, kLongestLookAway);
    set_alarm();
    return is_needed;
  }

 private:
  void set_alarm() const { tick_every({0, (has_preempted ? kTimeSlice : interval_).count()}); }

  bool look() {
    trace(PTRACE_INTERRUPT, thread_);
    // The low byte is SIGTRAP, or SIGSTOP in the process that rr started. A thread that has stopped by itself may still
    // have our interrupt to come, which rr expects only after its own.
    if (const int stop = await_stop(thread_); stop >> 8 != PTRACE_EVENT_STOP) {
      has_stray_interrupt = is_explorers_stop(thread_, stop);
      return !has_stray_interrupt;
    }
    Stepper stepper(thread_);
    stepper.look();
    const bool is_in_syscall = static_cast<int64_t>(stepper.registers().orig_rax) >= 0;
    const bool is_due = interval_ >= kFirstStudy || has_spun_at(stepper.registers().rip);
    const Conduct conduct = is_due && !is_in_syscall ? study_conduct(stepper) : Conduct::kWorks;
    if (conduct == Conduct::kHasStopped) return false;
    if (const pid_t process = process_of_program_thread(thread_); conduct == Conduct::kSpins && process != 0) {
      has_met_spin = true;
      if (stepper.send({.next_turn = stepper.instruction_at(stepper.registers().rip).value().target}, process))
        return false;
    }
    const Moment now = std::chrono::steady_clock::now();
    if (conduct == Conduct::kWorks) last_work_ = now;
    if (conduct == Conduct::kWorks || conduct == Conduct::kMayWait) last_doubt_ = now;
    has_preempted = now - last_doubt_ > 1s || now - last_work_ > 15s;
    trace(PTRACE_CONT, thread_);
    return has_preempted;
  }

  pid_t thread_;
  std::chrono::microseconds interval_ = has_met_spin ? kFirstLookAfterSpin : kFirstStudy;
  Moment last_work_ = std::chrono::steady_clock::now();
  Moment last_doubt_ = last_work_;
};

// rr interrupts the thread when this fails with EINTR.
int wait_or_preempt(idtype_t kind, id_t id, siginfo_t* change, int options) {
  const auto next = MPIRR_LIBC(waitid);
  const auto thread = static_cast<pid_t>(id);
  if (!rr_wants_timer || kind != P_PID || thread != computing_thread) return next(kind, id, change, options);
  if (std::exchange(is_turn_over, false)) {
    has_stray_interrupt = false;
    errno = EINTR;
    return -1;
  }
  Vigil vigil(thread);
  int error = 0;
  do {
    error = next(kind, id, change, options) == 0 ? 0 : errno;
  } while (error == EINTR && !vigil.needs_interrupt());
  tick_every({});
  errno = error;
  return error == 0 ? 0 : -1;
}

// Whether rr is to be spared this change of a thread's, which has then been resumed.
bool hides(pid_t thread, int stop_code) {
  if (stop_code >> 8 == PTRACE_EVENT_STOP && has_stray_interrupt && !has_preempted) {
    has_stray_interrupt = is_turn_over = false;
    return trace(PTRACE_CONT, thread) == 0;
  }
  if (explore_further(thread, stop_code)) return true;
  has_stray_interrupt = false;
  if (has_preempted || (thread != computing_thread && thread != calling_thread)) return false;
  return hide_signal(thread, stop_code, thread == computing_thread ? PTRACE_CONT : PTRACE_SYSCALL);
}

}  // namespace

void tick_every(timeval interval) {
  const itimerval timer{interval, interval};
  MPIRR_LIBC(setitimer)(ITIMER_REAL, &timer, nullptr);
}

void prepare_resumption(pid_t thread) {
  if (has_preempted || !applies(mpirr::rr::kCureUnplacedSignals)) return;
  const mpirr::ErrnoKeeper keeper;  // rr judges its request by that alone.
  is_turn_over = false;
  end_long_turn(thread);
  if (!is_turn_over) prepare_exploring(thread);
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
