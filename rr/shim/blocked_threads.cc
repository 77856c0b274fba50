#include "rr/shim/blocked_threads.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <string_view>
#include <thread>

#include "base/interpose.h"
#include "rr/shim/cures.h"

namespace {

constexpr int kBlockingSignal = SIGPWR;  // rr's default.
constexpr useconds_t kMicrosecondsBetweenLooks = 4000;
constexpr uint64_t kRrPage = 0x70000000;

// The thread's id, under the count of the times that rr has resumed one.
std::atomic<uint64_t> resumption;

bool sleeps(pid_t thread) {
  std::array<char, 128> text{};
  snprintf(text.data(), text.size(), "/proc/%d/task/%d/stat", thread, thread);
  const int file = open(text.data(), O_RDONLY | O_CLOEXEC);
  const std::string_view status(text.data(), std::max(read(file, text.data(), text.size()), 0L));
  close(file);
  return status.substr(status.rfind(')') + 1).starts_with(" S");
}

// If the thread wakes meanwhile, rr drops the signal, as it does the kernel's own late ones.
[[noreturn]] void signal_sleepers() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  for (uint64_t signalled = 0;; usleep(kMicrosecondsBetweenLooks)) {
    const uint64_t current = resumption;
    const auto thread = static_cast<pid_t>(current);
    if (thread == 0 || current == signalled || !sleeps(thread) || resumption != current) continue;
    syscall(SYS_tkill, thread, kBlockingSignal);
    signalled = current;
  }
}

long peek(pid_t thread, uint64_t address) { return MPIRR_LIBC(ptrace)(PTRACE_PEEKDATA, thread, address, nullptr); }

}  // namespace

// The request is changed only while the kernel reads it, since a replay will not change it.
void note_registers(pid_t thread, const user_regs_struct& registers) {
  constexpr size_t kFlagsOffset = offsetof(perf_event_attr, read_format) + sizeof(uint64_t);
  constexpr long kExcludeKernel = 1 << 5;
  if (registers.orig_rax != SYS_perf_event_open || registers.rip >> 12 != kRrPage >> 12) return;
  const uint64_t request = registers.rdi;
  if (!applies(mpirr::rr::kCureNoSwitchEvent) || static_cast<uint32_t>(peek(thread, request)) != PERF_TYPE_SOFTWARE ||
      peek(thread, request + offsetof(perf_event_attr, config)) != PERF_COUNT_SW_CONTEXT_SWITCHES ||
      peek(thread, request + offsetof(perf_event_attr, sample_period)) != 1)
    return;
  const long flags = peek(thread, request + kFlagsOffset) & ~kExcludeKernel;
  const bool is_entering = static_cast<int64_t>(registers.rax) == -ENOSYS;
  MPIRR_LIBC(ptrace)(PTRACE_POKEDATA, thread, request + kFlagsOffset, is_entering ? flags | kExcludeKernel : flags);
  static std::once_flag started;
  std::call_once(started, [] { std::thread(signal_sleepers).detach(); });
}

void watch_for_blocking(pid_t thread) { resumption = ((resumption >> 32) + 1) << 32 | static_cast<uint32_t>(thread); }

void restore_blocking_signal(siginfo_t& info) {
  if (info.si_signo == kBlockingSignal && info.si_code == SI_TKILL && info.si_pid == getpid()) info.si_code = POLL_IN;
}

// rr would not try the event at all.
MPIRR_INTERPOSE(int, open, (const char* path, int flags, mode_t mode)) {
  if (!applies(mpirr::rr::kCureNoSwitchEvent) || std::string_view(path) != "/proc/sys/kernel/perf_event_paranoid") {
    return MPIRR_LIBC(open)(path, flags, mode);
  }
  const int file = memfd_create("paranoid", MFD_CLOEXEC);
  return pwrite(file, "1\n", 2, 0) > 0 ? file : -1;
}
MPIRR_ALIAS(open64, open);
