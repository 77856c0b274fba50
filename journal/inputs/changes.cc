// Changes to the file system other than writing. A replay makes them in the scratch view, and gets the recorded result.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>
#include <utime.h>

#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/recorder.h"
#include "journal/inputs/inputs.h"
#include "journal/inputs/opening.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

// For owners, times and the like: the program learns of them only through the journal.
int change_nothing(const std::string& /*path*/) { return 0; }

// `ask` makes the change for real; `apply` makes it in the view, given the absolute path.
template <typename Ask, typename Apply = decltype(&change_nothing)>
int change_path(std::string_view function, Ask ask, const char* path, Apply apply = change_nothing,
                int directory = AT_FDCWD) {
  if (path == nullptr) path = "";
  const InputRequest request{InputKind::kChange, function, path_as_subject(path)};
  if (!in_scratch_view() && !changes_in_constructor(path)) return take_input(request, ask);
  const auto answer = input_mode() == Mode::kReplay ? serve_input(request) : std::nullopt;
  if (answer && answer->deliver() == -1) return -1;
  const int result = (OutsideProgram(), apply(absolute_path(directory, path)));
  if (answer) return 0;
  return records_inputs() ? static_cast<int>(record_input(request, result)) : result;
}

// For a name that is about to be taken from its file. Returns the name.
const char* rescued(const char* path, int directory = AT_FDCWD) {
  if (input_mode() != Mode::kRecord || path == nullptr || !runtime.recorder->files().lacks_inputs()) return path;
  const Unnoticed unnoticed;
  runtime.recorder->files().rescue(absolute_path(directory, path));
  return path;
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

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): `arguments` brings its own.
// `arguments` are the parameters' names, in parentheses. What follows them is for change_path(), from its `path` on.
#define MPIRR_CHANGE(name, parameters, arguments, ...)                   \
  MPIRR_ENTRY(int, name, parameters) {                                   \
    return change_path(                                                  \
        #name, [&] { return MPIRR_NEXT(name) arguments; }, __VA_ARGS__); \
  }
// NOLINTEND(bugprone-macro-parentheses)

using Path = const char*;

MPIRR_CHANGE(unlink, (Path path), (rescued(path)), path, view::remove)
MPIRR_CHANGE(unlinkat, (int at, Path path, int flags), (at, rescued(path, at), flags), path, view::remove, at)
MPIRR_CHANGE(remove, (Path path), (rescued(path)), path, view::remove)
MPIRR_CHANGE(rmdir, (Path path), (path), path, view::remove)
MPIRR_CHANGE(mkdir, (Path path, mode_t mode), (path, mode), path, view::make_directory)
MPIRR_CHANGE(mkdirat, (int at, Path path, mode_t mode), (at, path, mode), path, view::make_directory, at)
MPIRR_CHANGE(rename, (Path path, Path to), (rescued(path), rescued(to)), path, rename_to(AT_FDCWD, to))
MPIRR_CHANGE(renameat, (int at, Path path, int to_at, Path to), (at, rescued(path, at), to_at, rescued(to, to_at)),
             path, rename_to(to_at, to), at)
MPIRR_CHANGE(renameat2, (int at, Path path, int to_at, Path to, unsigned flags),
             (at, rescued(path, at), to_at, rescued(to, to_at), flags), path, rename_to(to_at, to), at)
MPIRR_CHANGE(link, (Path path, Path to), (path, to), path, copy_to(AT_FDCWD, to))
MPIRR_CHANGE(linkat, (int at, Path path, int to_at, Path to, int flags), (at, path, to_at, to, flags), path,
             copy_to(to_at, to), at)
MPIRR_CHANGE(symlink, (Path target, Path path), (target, path), path, link_to(target))
MPIRR_CHANGE(symlinkat, (Path target, int at, Path path), (target, at, path), path, link_to(target), at)
MPIRR_CHANGE(chmod, (Path path, mode_t mode), (path, mode), path, set_mode(mode))
MPIRR_CHANGE(fchmodat, (int at, Path path, mode_t mode, int flags), (at, path, mode, flags), path, set_mode(mode), at)
MPIRR_CHANGE(truncate, (Path path, off_t size), (path, size), path,
             [&](const std::string& whole) { return truncate(view::for_writing(whole).c_str(), size); })
MPIRR_ENTRY_ALIAS(truncate64, truncate);
MPIRR_CHANGE(chdir, (Path path), (path), path, enter_directory)

MPIRR_CHANGE(fchmod, (int file, mode_t mode), (file, mode), "")
MPIRR_CHANGE(lchmod, (Path path, mode_t mode), (path, mode), path)
MPIRR_CHANGE(chown, (Path path, uid_t user, gid_t group), (path, user, group), path)
MPIRR_CHANGE(lchown, (Path path, uid_t user, gid_t group), (path, user, group), path)
MPIRR_CHANGE(fchown, (int file, uid_t user, gid_t group), (file, user, group), "")
MPIRR_CHANGE(fchownat, (int at, Path path, uid_t user, gid_t group, int flags), (at, path, user, group, flags), path)
MPIRR_CHANGE(utime, (Path path, const utimbuf* times), (path, times), path)
MPIRR_CHANGE(utimes, (Path path, const timeval* times), (path, times), path)
MPIRR_CHANGE(lutimes, (Path path, const timeval* times), (path, times), path)
MPIRR_CHANGE(futimes, (int file, const timeval* times), (file, times), "")
MPIRR_CHANGE(futimesat, (int at, Path path, const timeval* times), (at, path, times), path)
MPIRR_CHANGE(futimens, (int file, const timespec* times), (file, times), "")
MPIRR_CHANGE(utimensat, (int at, Path path, const timespec* times, int flags), (at, path, times, flags), path)
MPIRR_CHANGE(mkfifo, (Path path, mode_t mode), (path, mode), path)
MPIRR_CHANGE(mkfifoat, (int at, Path path, mode_t mode), (at, path, mode), path)
MPIRR_CHANGE(setxattr, (Path path, const char* name, const void* value, size_t size, int flags),
             (path, name, value, size, flags), path)
MPIRR_CHANGE(lsetxattr, (Path path, const char* name, const void* value, size_t size, int flags),
             (path, name, value, size, flags), path)
MPIRR_CHANGE(fsetxattr, (int file, const char* name, const void* value, size_t size, int flags),
             (file, name, value, size, flags), "")
MPIRR_CHANGE(removexattr, (Path path, const char* name), (path, name), path)
MPIRR_CHANGE(lremovexattr, (Path path, const char* name), (path, name), path)
MPIRR_CHANGE(fremovexattr, (int file, const char* name), (file, name), "")

}  // namespace mpirr::journal
