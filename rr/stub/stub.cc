// The first program of every rr trace. It prepares, inside the recording, what a replay must find too, and then
// becomes the rank's command:
//
//   mpirr-rr-stub PID_FD PRELOAD_AHEAD PRELOAD_BEHIND PROGRAM ARGV0 [ARGUMENTS...]
#include <seccomp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "rr/protocol.h"

namespace {

constexpr int kFailure = 125;

struct Refusal {
  int call;
  unsigned argument;
  scmp_datum_t value;
  int error;
};

// rr aborts a recording at a request that it does not know. Each of these is optional, and its users cope with the
// error that an older kernel gives.
constexpr std::array kRefusals{
    Refusal{SYS_arch_prctl, 0, 0x1021, EINVAL},  // ARCH_GET_XCOMP_SUPP, rr 5.6
    Refusal{SYS_arch_prctl, 0, 0x1022, EINVAL},  // ARCH_GET_XCOMP_PERM, rr 5.6
    Refusal{SYS_arch_prctl, 0, 0x1023, EINVAL},  // ARCH_REQ_XCOMP_PERM, rr 5.6
    Refusal{SYS_madvise, 2, 22, EINVAL},         // MADV_POPULATE_READ, rr 5.6
    Refusal{SYS_madvise, 2, 23, EINVAL},         // MADV_POPULATE_WRITE, rr 5.6
    Refusal{SYS_madvise, 2, 25, EINVAL},         // MADV_COLLAPSE, rr 5.6
    Refusal{SYS_madvise, 2, 102, EINVAL},        // MADV_GUARD_INSTALL, rr 5.9
    Refusal{SYS_prctl, 0, 0x41555856, EINVAL},   // PR_GET_AUXV, rr 5.9
    Refusal{SYS_ioctl, 1, 0xc0181b01, ENOTTY},   // RDMA_VERBS_IOCTL, rr 5.9
};
constexpr int kEpollPwait2 = 441;         // rr 5.6
constexpr int kFirstCallOfLinux65 = 451;  // cachestat; mseal is 462, which rr 5.9 lacks too
constexpr int kLastCallNumber = 511;

bool refuse_what_rr_does_not_know() {
  seccomp_api_set(1);  // Else libseccomp tries out requests that rr does not know either.
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (filter == nullptr) return false;
  bool ok = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) == 0;
  for (const auto& [call, argument, value, error] : kRefusals) {
    const scmp_arg_cmp comparison{argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value};
    ok = ok && seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(error), call, 1, &comparison) == 0;
  }
  ok = ok && seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), kEpollPwait2, 0) == 0;
  for (int call = kFirstCallOfLinux65; call <= kLastCallNumber; ++call) {
    ok = ok && seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), call, 0) == 0;
  }
  return ok && seccomp_load(filter) == 0;
}

// rr has put its own library, which holds the system call buffer, ahead of the shim. The rank's go around it.
bool replace_shim_in_preload(const char* ahead, const char* behind) {
  const char* present = getenv("LD_PRELOAD");
  const char* separator = present != nullptr ? strrchr(present, ':') : nullptr;
  char* preload = nullptr;
  const int kept = separator != nullptr ? static_cast<int>(separator - present) : 0;
  return asprintf(&preload, "LD_PRELOAD=%s:%.*s:%s", ahead, kept, present, behind) > 0 && putenv(preload) == 0;
}

void unblock_shielded_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : mpirr::rr::kShieldedSignals) sigaddset(&signals, number);
  sigprocmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) return kFailure;
  const int pid_fd = atoi(argv[1]);
  const char* program = argv[4];

  // Signals for the rank go to its process group, which must not hold rr.
  setpgid(0, 0);
  unblock_shielded_signals();
  unsetenv(mpirr::rr::kShimVariable);
  unsetenv(mpirr::rr::kCpuLockVariable);
  if (refuse_what_rr_does_not_know() && replace_shim_in_preload(argv[2], argv[3]) &&
      dprintf(pid_fd, "%d", getpid()) > 0) {
    close(pid_fd);
    execvp(program, argv + 5);
  }
  fprintf(stderr, "mpirr: cannot run %s under rr: %s\n", program, strerror(errno));
  return kFailure;
}
