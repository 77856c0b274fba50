#include "journal/confinement.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <span>

#include "base/error.h"
#include "base/fd.h"
#include "base/landlock.h"

namespace mpirr::journal {
namespace {

// What is missing, or is a pipe, needs no rule.
void allow_changes(const Fd& ruleset, const std::string& path, uint64_t access) {
  const Fd place(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) return;
  if (!S_ISDIR(status.st_mode)) access &= landlock::kWriteFile | landlock::kTruncate;
  const landlock::PathRule rule{.allowed = access, .beneath = place.get()};
  syscall(landlock::kAddRule, ruleset.get(), landlock::PathRule::kKind, &rule, 0);
}

// CUDA's driver also names its threads through /proc, and does not start if that fails.
void allow_gpus(const Fd& ruleset, uint64_t access) {
  glob_t found{};
  glob("/{dev/nvidia*,dev/kfd,dev/dri,proc/self/task}", GLOB_BRACE, nullptr, &found);
  for (const char* path : std::span(found.gl_pathv, found.gl_pathc)) allow_changes(ruleset, path, access);
  globfree(&found);
}

}  // namespace

void confine(const Settings& settings) {
  if (settings.is_rerun() && !settings.is_child) return;
  // The first version forbids every rename between directories, which the scratch view needs.
  const long version = landlock::version();
  if (version < 2) return;
  const landlock::Ruleset handled{.files = landlock::kWriteFile | landlock::kRemoveOrMake | landlock::kRefer |
                                           (version >= 3 ? landlock::kTruncate : 0),
                                  .scopes = version >= 6 && !settings.is_rerun() ? landlock::kScopeSignal : 0};
  const Fd ruleset(static_cast<int>(syscall(landlock::kCreateRuleset, &handled, sizeof handled, 0)));
  for (const char* path : {settings.scratch.c_str(), settings.job_scratch.c_str(), "/dev/shm", "/dev/null", "/dev/zero",
                           "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/proc/self/fd/1", "/proc/self/fd/2"}) {
    allow_changes(ruleset, path, handled.files);
  }
  allow_gpus(ruleset, handled.files);
  for (const std::string& path : settings.writable) allow_changes(ruleset, path, handled.files);
  // Each generation of children adds a layer, of which there can be 16.
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      (syscall(landlock::kRestrictSelf, ruleset.get(), 0) != 0 && !(settings.is_child && errno == E2BIG))) {
    throw system_error("cannot confine the replay with Landlock");
  }
}

}  // namespace mpirr::journal
