#include "journal/confinement.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/landlock.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <span>

#include "base/error.h"
#include "base/fd.h"

namespace mpirr::journal {
namespace {

// Debian 12's headers know only Landlock's second version.
struct Ruleset {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};
constexpr uint64_t kAccessRefer = 1 << 13;     // Version 2.
constexpr uint64_t kAccessTruncate = 1 << 14;  // Version 3.
constexpr uint64_t kScopeSignal = 1 << 1;      // Version 6.

constexpr uint64_t kAccessToChange = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR |
                                     LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                                     LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                                     LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_MAKE_FIFO |
                                     LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SYM;

// What is missing, or is a pipe, needs no rule.
void allow_changes(const Fd& ruleset, const std::string& path, uint64_t access) {
  const Fd place(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat status {};
  if (!place || fstat(place.get(), &status) != 0) return;
  if (!S_ISDIR(status.st_mode)) access &= LANDLOCK_ACCESS_FS_WRITE_FILE | kAccessTruncate;
  const landlock_path_beneath_attr rule{.allowed_access = access, .parent_fd = place.get()};
  syscall(SYS_landlock_add_rule, ruleset.get(), LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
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
  const long version = syscall(SYS_landlock_create_ruleset, nullptr, 0, LANDLOCK_CREATE_RULESET_VERSION);
  if (version < 2) return;
  const Ruleset handled{.files = kAccessToChange | kAccessRefer | (version >= 3 ? kAccessTruncate : 0),
                        .scopes = version >= 6 && !settings.is_rerun() ? kScopeSignal : 0};
  const Fd ruleset(static_cast<int>(syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0)));
  for (const char* path : {settings.scratch.c_str(), settings.job_scratch.c_str(), "/dev/shm", "/dev/null", "/dev/zero",
                           "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/proc/self/fd/1", "/proc/self/fd/2"}) {
    allow_changes(ruleset, path, handled.files);
  }
  allow_gpus(ruleset, handled.files);
  for (const std::string& path : settings.writable) allow_changes(ruleset, path, handled.files);
  // Each generation of children adds a layer, of which there can be 16.
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      (syscall(SYS_landlock_restrict_self, ruleset.get(), 0) != 0 && !(settings.is_child && errno == E2BIG))) {
    throw system_error("cannot confine the replay with Landlock");
  }
}

}  // namespace mpirr::journal
