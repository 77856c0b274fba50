// The first program of every rr trace. It prepares, inside the recording, what a replay must find too, and then
// becomes the rank's command:
//
//   mpirr-rr-stub PID_FD PRELOAD_AHEAD PRELOAD_BEHIND PROGRAM ARGV0 [ARGUMENTS...]
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "rr/protocol.h"
#include "rr/stub/refusals.h"

namespace {

constexpr int kFailure = 125;

// rr has put its own library, which holds the system call buffer, ahead of the shim. The rank's go around it.
bool replace_shim_in_preload(const char* ahead, const char* behind) {
  const char* present = getenv("LD_PRELOAD");
  const char* separator = present != nullptr ? strrchr(present, ':') : nullptr;
  char* preload = nullptr;
  const int kept = separator != nullptr ? static_cast<int>(separator - present) : 0;
  return asprintf(&preload, "LD_PRELOAD=%s:%.*s:%s", ahead, kept, present, behind) > 0 && putenv(preload) == 0;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 6) return kFailure;
  const int pid_fd = atoi(argv[1]);
  const char* program = argv[4];

  // Signals for the rank go to its process group, which must not hold rr.
  setpgid(0, 0);
  mpirr::rr::mask_shielded_signals(SIG_UNBLOCK);
  unsetenv(mpirr::rr::kShimVariable);
  unsetenv(mpirr::rr::kCpuLockVariable);
  unsetenv(mpirr::rr::kTraceVariable);
  if (refuse_what_rr_does_not_know() && replace_shim_in_preload(argv[2], argv[3]) &&
      dprintf(pid_fd, "%d", getpid()) > 0) {
    close(pid_fd);
    execvp(program, argv + 5);
  }
  fprintf(stderr, "mpirr: cannot run %s under rr: %s\n", program, strerror(errno));
  return kFailure;
}
