// Process ids and signals. A replayed rank is told its recorded pid, which stands for the live one wherever it is
// given back. A signal reaches only the rank itself and its own children.
#include <sched.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/inputs/inputs.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

bool sees_recorded_pid() {
  return runtime.replay != nullptr && runtime.replay->recorded_pid != 0 && current_thread.runs_program();
}

pid_t live_rank_pid() { return runtime.replay->rank_pid != 0 ? runtime.replay->rank_pid : live_pid(); }

pid_t pid_for_program(pid_t live) {
  return sees_recorded_pid() && live == live_rank_pid() ? runtime.replay->recorded_pid : live;
}

pid_t pid_for_kernel(pid_t pid) {
  const bool is_recorded = runtime.replay != nullptr && pid != 0 && pid == runtime.replay->recorded_pid;
  return is_recorded && !runs_live_library() ? live_rank_pid() : pid;
}

bool is_own_child(pid_t pid) {
  const ErrnoKeeper keeper;
  siginfo_t unused{};
  return pid > 0 && waitid(P_PID, static_cast<id_t>(pid), &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

// `send` takes the pid to signal.
template <typename Send>
int send_signal(pid_t target, int number, Send send) {
  if (runtime.replay == nullptr && input_mode() != Mode::kRecord) return send(target);
  if (runs_live_library() && outside_program()) return send(target);
  const pid_t live = pid_for_kernel(target);
  const bool to_own_group = target == 0 || target == -getpgrp() || pid_for_kernel(-target) == live_pid();
  // These have no record: the rank may not survive them, and its children live again in a replay.
  if (to_own_group) return send(runtime.replay != nullptr ? live_pid() : target);
  if (live == live_pid() || is_own_child(live) || (runtime.replay != nullptr && live > 0 && live == live_rank_pid())) {
    return send(live);
  }
  return take_input({InputKind::kMachine, "kill", {}, static_cast<uint64_t>(number)},
                    [&] { return runtime.replay != nullptr ? 0 : send(target); });
}

}  // namespace

MPIRR_ENTRY(pid_t, getpid, ()) { return pid_for_program(MPIRR_NEXT(getpid)()); }

int live_pid() { return MPIRR_NEXT(getpid)(); }

// glibc has this and tgkill only from 2.30.
MPIRR_ENTRY(pid_t, gettid, ()) { return pid_for_program(static_cast<pid_t>(MPIRR_LIBC(syscall)(SYS_gettid))); }

MPIRR_ENTRY(pid_t, getppid, ()) {
  if (sees_recorded_pid() && runtime.replay->rank_pid == 0) return runtime.replay->recorded_parent;
  return pid_for_program(MPIRR_NEXT(getppid)());
}

MPIRR_ENTRY(int, kill, (pid_t target, int number)) {
  return send_signal(target, number, [&](pid_t pid) { return MPIRR_NEXT(kill)(pid, number); });
}

MPIRR_ENTRY(int, killpg, (pid_t group, int number)) {
  return group < 0 ? MPIRR_NEXT(killpg)(group, number) : mpirr_kill(-group, number);
}

MPIRR_ENTRY(int, sigqueue, (pid_t target, int number, sigval value)) {
  return send_signal(target, number, [&](pid_t pid) { return MPIRR_NEXT(sigqueue)(pid, number, value); });
}

MPIRR_ENTRY(int, tgkill, (pid_t target, pid_t thread, int number)) {
  return send_signal(target, number, [&](pid_t pid) {
    return static_cast<int>(MPIRR_LIBC(syscall)(SYS_tgkill, pid, pid_for_kernel(thread), number));
  });
}

MPIRR_ENTRY(int, sched_getaffinity, (pid_t pid, size_t size, cpu_set_t* cpus)) {
  return take_input(
      {InputKind::kMachine, "sched_getaffinity", {}, size}, cpus, size,
      [&] { return MPIRR_NEXT_VERSION(sched_getaffinity, "GLIBC_2.3.4")(pid_for_kernel(pid), size, cpus); },
      [&](int) { return size; });
}

// A replay keeps its own CPUs, which need not be the recorded machine's.
MPIRR_ENTRY(int, sched_setaffinity, (pid_t pid, size_t size, const cpu_set_t* cpus)) {
  return take_input({InputKind::kMachine, "sched_setaffinity"}, [&] {
    return MPIRR_NEXT_VERSION(sched_setaffinity, "GLIBC_2.3.4")(pid_for_kernel(pid), size, cpus);
  });
}

// Code that is older than glibc's wrappers for these calls makes them by number.
MPIRR_ENTRY(long, syscall, (long number, long a, long b, long c, long d, long e, long f)) {
  const auto as_int = [](long value) { return static_cast<int>(value); };
  if (input_mode() >= Mode::kRecord) {
    switch (number) {
      case SYS_getpid: return mpirr_getpid();
      case SYS_gettid: return mpirr_gettid();
      case SYS_kill: return mpirr_kill(as_int(a), as_int(b));
      case SYS_tgkill: return mpirr_tgkill(as_int(a), as_int(b), as_int(c));
      case SYS_getrandom:
        return getrandom(reinterpret_cast<void*>(a), static_cast<size_t>(b), static_cast<unsigned>(c));
      default: break;
    }
  }
  return MPIRR_NEXT(syscall)(number, a, b, c, d, e, f);
}

}  // namespace mpirr::journal
