#include "rr/shim/held_signals.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <fstream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/interpose.h"
#include "rr/shim/cures.h"
#include "rr/shim/preemption.h"
#include "rr/shim/stepper.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kLongestHold{1};
constexpr timeval kTimeBetweenChecks{0, 100'000};
constexpr int kSyscallStop = SIGTRAP | 0x80;
constexpr int kSeccompStop = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;

// The kernel lets another process send only some values of si_code, so the true one travels in si_errno, beside this.
constexpr int kResentMark = 0x6d700000;

// Once the trace has been cut, a delay would gain nothing.
bool has_given_up = false;

bool is_resent(const siginfo_t& info) { return info.si_code == SI_QUEUE && (info.si_errno & ~0xffff) == kResentMark; }

// Not faults, job control or the two of rr. Nor three of mpirr's own (journal/stacks/control.h): a thread sends itself
// 59 to take it as a handler returns, and 61 and 62 save its stack and end it.
bool may_wait(int signal) {
  constexpr std::array kSignals = {SIGHUP,  SIGINT,    SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM,
                                   SIGXCPU, SIGVTALRM, SIGPROF, SIGIO,   SIGCHLD, SIGURG,  SIGWINCH};
  return std::ranges::count(kSignals, signal) != 0 || (signal >= __SIGRTMIN && signal <= 60 && signal != 59);
}

// A thread with the signals that it has yet to get.
class Hold {
 public:
  Hold(pid_t thread, __ptrace_request request) : thread_(thread), request_(request) {}

  // Takes the signal that the thread has stopped for, unless rr can place it or it ends the process.
  bool take(int stop_code) {
    siginfo_t info{};
    if (!may_wait(stop_code) || trace(PTRACE_GETSIGINFO, thread_, &info) != 0 || is_resent(info)) return false;
    if (process_ == 0) read_status();
    // What rr or the process itself has sent was pending as the thread was resumed, so that it has not moved.
    const bool was_sent = info.si_code == SI_USER || info.si_code == SI_TKILL || info.si_code == SI_QUEUE;
    if (was_sent && (info.si_pid == process_ || info.si_pid == getpid())) return false;
    const uint64_t bit = uint64_t{1} << (stop_code - 1);
    // An ignored one is dropped even in a system call, where rr 5.6 cannot replay two in a row.
    if ((caught_ & bit) == 0)
      return (ignored_ & bit) != 0 || stop_code == SIGCHLD || stop_code == SIGURG || stop_code == SIGWINCH;
    if (request_ != PTRACE_CONT || static_cast<int64_t>(registers().orig_rax) >= 0) return false;
    // As in the kernel, only real-time signals queue, and a timer has one at a time.
    const auto is_same = [&](const siginfo_t& held) {
      return held.si_signo == info.si_signo &&
             (stop_code < __SIGRTMIN || (info.si_code == SI_TIMER && held.si_timerid == info.si_timerid));
    };
    if (std::ranges::none_of(signals_, is_same)) signals_.push_back(info);
    return true;
  }

  // Leaves the thread running as rr had resumed it, or at a stop for rr to collect.
  void run_to_system_call() {
    if (signals_.empty()) return static_cast<void>(trace(request_, thread_));
    tick_every(kTimeBetweenChecks);
    const Clock::time_point deadline = Clock::now() + kLongestHold;
    std::optional<int> stop;
    do {
      trace(PTRACE_SYSCALL, thread_);
      stop = next_stop(deadline);
    } while (stop && Clock::now() < deadline && take(*stop));

    const user_regs_struct call = stop == kSyscallStop ? registers() : user_regs_struct{.orig_rax = ~0ULL};
    const bool comes_first = would_drop_handler(call);
    resend(call);
    if (!stop) stop = next_stop(Clock::now() + kLongestHold);
    if (stop == kSyscallStop) trace(PTRACE_CONT, thread_);
    if (comes_first && next_stop(Clock::now() + kLongestHold) == kSeccompStop) back_out_of(call);
    has_given_up = comes_first || (stop != kSyscallStop && Clock::now() >= deadline);
    tick_every({});
  }

 private:
  [[nodiscard]] user_regs_struct registers() const {
    user_regs_struct registers{};
    trace(PTRACE_GETREGS, thread_, &registers);
    return registers;
  }

  void read_status() {
    std::ifstream status("/proc/" + std::to_string(thread_) + "/status");
    for (std::string line; std::getline(status, line);) {
      const char* value = line.c_str() + line.find(':') + 1;
      if (line.starts_with("Tgid:")) process_ = static_cast<pid_t>(strtol(value, nullptr, 10));
      if (line.starts_with("SigIgn:")) ignored_ = strtoull(value, nullptr, 16);
      if (line.starts_with("SigCgt:")) caught_ = strtoull(value, nullptr, 16);
    }
  }

  // It stays there to be waited for, until the thread is resumed. Nothing if the time is up, and 0 if it has ended.
  [[nodiscard]] std::optional<int> next_stop(Clock::time_point deadline) const {
    siginfo_t change{};
    while (MPIRR_LIBC(waitid)(P_PID, thread_, &change, WSTOPPED | WEXITED | WNOWAIT | __WALL) != 0 && errno == EINTR) {
      if (Clock::now() >= deadline) return std::nullopt;
    }
    return change.si_code == CLD_TRAPPED ? change.si_status : 0;
  }

  // After such a call, a signal that had a handler would kill the process.
  [[nodiscard]] bool would_drop_handler(const user_regs_struct& call) const {
    if (call.orig_rax == SYS_execve || call.orig_rax == SYS_execveat) return true;
    return call.orig_rax == SYS_rt_sigaction && call.rsi != 0 &&
           std::ranges::count(signals_, static_cast<int>(call.rdi), &siginfo_t::si_signo) != 0 &&
           MPIRR_LIBC(ptrace)(PTRACE_PEEKDATA, thread_, call.rsi, nullptr) == 0;
  }

  // The thread takes its signals, and makes the call again. No replay can: see Landmarks in rr/events.cc.
  void back_out_of(user_regs_struct call) const {
    call.rax = std::exchange(call.orig_rax, ~0ULL);
    call.rip -= 2;
    trace(PTRACE_SETREGS, thread_, &call);
    trace(PTRACE_CONT, thread_);
  }

  // A thread that ends blocks all signals first, and those of its process must not end with it.
  void resend(const user_regs_struct& call) const {
    const bool may_end = thread_ != process_ && (call.orig_rax == SYS_rt_sigprocmask || call.orig_rax == SYS_exit);
    for (siginfo_t info : signals_) {
      const bool is_for_process = may_end && info.si_code != SI_TKILL;
      info.si_errno = kResentMark | static_cast<uint16_t>(std::exchange(info.si_code, SI_QUEUE));
      is_for_process ? syscall(SYS_rt_sigqueueinfo, process_, info.si_signo, &info)
                     : syscall(SYS_rt_tgsigqueueinfo, process_, thread_, info.si_signo, &info);
    }
  }

  pid_t thread_;
  __ptrace_request request_;
  pid_t process_ = 0;
  uint64_t ignored_ = 0;  // These two cannot change without a system call.
  uint64_t caught_ = 0;
  std::vector<siginfo_t> signals_;
};

}  // namespace

bool hide_signal(pid_t thread, int stop_code, __ptrace_request request) {
  if (has_given_up || !applies(mpirr::rr::kCureUnplacedSignals)) return false;
  Hold hold(thread, request);
  if (!hold.take(stop_code)) return false;
  hold.run_to_system_call();
  return true;
}

void restore_held_signal(siginfo_t& info) {
  if (is_resent(info)) info.si_code = static_cast<int16_t>(std::exchange(info.si_errno, 0));
}
