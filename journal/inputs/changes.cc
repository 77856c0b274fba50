// Changes to the file system other than writing. A replay makes them in the scratch view, and gets the recorded result.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

#include "base/interpose.h"
#include "journal/inputs/inputs.h"
#include "journal/inputs/opening.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

// `ask` makes the change for real; `apply` makes it in the view, given the absolute path.
template <typename Ask, typename Apply>
int change_path(std::string_view function, int directory, const char* path, Ask ask, Apply apply) {
  const InputRequest request{InputKind::kChange, function, path_as_subject(path != nullptr ? path : "")};
  if (!in_scratch_view() && !changes_in_constructor(path != nullptr ? path : "")) return take_input(request, ask);
  const auto answer = input_mode() == Mode::kReplay ? serve_input(request) : std::nullopt;
  if (answer && answer->deliver() == -1) return -1;
  const OutsideProgram outside;
  const int result = apply(absolute_path(directory, path != nullptr ? path : ""));
  return answer ? 0 : result;
}

// Owners, times and the like: the program learns of them only through the journal.
template <typename Ask>
int change_nothing(std::string_view function, const char* path, Ask ask) {
  return change_path(function, AT_FDCWD, path, ask, [](const std::string&) { return 0; });
}

auto rename_to(int directory, const char* to) {
  return [=](const std::string& from) { return view::rename(from, absolute_path(directory, to)); };
}

// A copy, since a link would let writes through to the user's file.
auto copy_to(int directory, const char* to) {
  return [=](const std::string& from) {
    return access(view::replace(absolute_path(directory, to), view::for_reading(from)).c_str(), F_OK);
  };
}

// For the same reason a symbolic link leads to its target's double.
auto link_to(const char* target) {
  return [=](const std::string& path) {
    const std::string whole = absolute_path(AT_FDCWD, *target == '/' ? target : path + "/../" + target);
    return symlink(view::for_writing(whole).c_str(), view::place_of(path).c_str());
  };
}

// A double stays open to the replay, whatever the program makes of its mode.
auto set_mode(mode_t mode) {
  return [=](const std::string& path) {
    const std::string place = view::for_reading(path);
    return place == view::program_path(place) ? 0 : chmod(place.c_str(), mode | S_IRUSR | S_IWUSR);
  };
}

int enter(const std::string& path) {
  enter_directory(path);
  return 0;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own.
// Defines an interposer that changes `path`. `arguments` are its parameters' names, in parentheses.
#define MPIRR_CHANGE(name, parameters, arguments, directory, apply)                 \
  MPIRR_INTERPOSE(int, name, parameters) {                                          \
    return change_path(                                                             \
        #name, directory, path, [&] { return MPIRR_NEXT(name) arguments; }, apply); \
  }

#define MPIRR_IGNORED_CHANGE(name, parameters, arguments, path)                     \
  MPIRR_INTERPOSE(int, name, parameters) {                                          \
    return change_nothing(#name, path, [&] { return MPIRR_NEXT(name) arguments; }); \
  }
// NOLINTEND(bugprone-macro-parentheses)

using Path = const char*;

MPIRR_CHANGE(unlink, (Path path), (path), AT_FDCWD, view::remove)
MPIRR_CHANGE(unlinkat, (int at, Path path, int flags), (at, path, flags), at, view::remove)
MPIRR_CHANGE(remove, (Path path), (path), AT_FDCWD, view::remove)
MPIRR_CHANGE(rmdir, (Path path), (path), AT_FDCWD, view::remove)
MPIRR_CHANGE(mkdir, (Path path, mode_t mode), (path, mode), AT_FDCWD, view::make_directory)
MPIRR_CHANGE(mkdirat, (int at, Path path, mode_t mode), (at, path, mode), at, view::make_directory)
MPIRR_CHANGE(rename, (Path path, Path to), (path, to), AT_FDCWD, rename_to(AT_FDCWD, to))
MPIRR_CHANGE(renameat, (int at, Path path, int to_at, Path to), (at, path, to_at, to), at, rename_to(to_at, to))
MPIRR_CHANGE(renameat2, (int at, Path path, int to_at, Path to, unsigned flags), (at, path, to_at, to, flags), at,
             rename_to(to_at, to))
MPIRR_CHANGE(link, (Path path, Path to), (path, to), AT_FDCWD, copy_to(AT_FDCWD, to))
MPIRR_CHANGE(linkat, (int at, Path path, int to_at, Path to, int flags), (at, path, to_at, to, flags), at,
             copy_to(to_at, to))
MPIRR_CHANGE(symlink, (Path target, Path path), (target, path), AT_FDCWD, link_to(target))
MPIRR_CHANGE(symlinkat, (Path target, int at, Path path), (target, at, path), at, link_to(target))
MPIRR_CHANGE(chmod, (Path path, mode_t mode), (path, mode), AT_FDCWD, set_mode(mode))
MPIRR_CHANGE(fchmodat, (int at, Path path, mode_t mode, int flags), (at, path, mode, flags), at, set_mode(mode))
MPIRR_CHANGE(truncate, (Path path, off_t size), (path, size), AT_FDCWD,
             [&](const std::string& whole) { return truncate(view::for_writing(whole).c_str(), size); })
MPIRR_ALIAS(truncate64, truncate);
MPIRR_CHANGE(chdir, (Path path), (path), AT_FDCWD, enter)

MPIRR_IGNORED_CHANGE(fchmod, (int file, mode_t mode), (file, mode), "")
MPIRR_IGNORED_CHANGE(lchmod, (Path path, mode_t mode), (path, mode), path)
MPIRR_IGNORED_CHANGE(chown, (Path path, uid_t user, gid_t group), (path, user, group), path)
MPIRR_IGNORED_CHANGE(lchown, (Path path, uid_t user, gid_t group), (path, user, group), path)
MPIRR_IGNORED_CHANGE(fchown, (int file, uid_t user, gid_t group), (file, user, group), "")
MPIRR_IGNORED_CHANGE(fchownat, (int at, Path path, uid_t user, gid_t group, int flags), (at, path, user, group, flags),
                     path)
MPIRR_IGNORED_CHANGE(utime, (Path path, const utimbuf* times), (path, times), path)
MPIRR_IGNORED_CHANGE(utimes, (Path path, const timeval* times), (path, times), path)
MPIRR_IGNORED_CHANGE(lutimes, (Path path, const timeval* times), (path, times), path)
MPIRR_IGNORED_CHANGE(futimes, (int file, const timeval* times), (file, times), "")
MPIRR_IGNORED_CHANGE(futimesat, (int at, Path path, const timeval* times), (at, path, times), path)
MPIRR_IGNORED_CHANGE(futimens, (int file, const timespec* times), (file, times), "")
MPIRR_IGNORED_CHANGE(utimensat, (int at, Path path, const timespec* times, int flags), (at, path, times, flags), path)
MPIRR_IGNORED_CHANGE(mkfifo, (Path path, mode_t mode), (path, mode), path)
MPIRR_IGNORED_CHANGE(mkfifoat, (int at, Path path, mode_t mode), (at, path, mode), path)
MPIRR_IGNORED_CHANGE(setxattr, (Path path, const char* name, const void* value, size_t size, int flags),
                     (path, name, value, size, flags), path)
MPIRR_IGNORED_CHANGE(lsetxattr, (Path path, const char* name, const void* value, size_t size, int flags),
                     (path, name, value, size, flags), path)
MPIRR_IGNORED_CHANGE(fsetxattr, (int file, const char* name, const void* value, size_t size, int flags),
                     (file, name, value, size, flags), "")
MPIRR_IGNORED_CHANGE(removexattr, (Path path, const char* name), (path, name), path)
MPIRR_IGNORED_CHANGE(lremovexattr, (Path path, const char* name), (path, name), path)
MPIRR_IGNORED_CHANGE(fremovexattr, (int file, const char* name), (file, name), "")

}  // namespace mpirr::journal
