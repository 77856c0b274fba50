#include "journal/inputs/scratch_view.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "format/file_store.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/core/modules.h"
#include "journal/core/stop.h"
#include "journal/inputs/inputs.h"

namespace mpirr::journal {
namespace {

std::string double_of(const std::string& path) { return runtime.replay->path(kViewName) + path; }

std::string removal_mark(const std::string& path) {
  return fmt::format("{}/{:x}", runtime.replay->path(kRemovedName), format::checksum(format::text_bytes(path), 0));
}

bool is_present(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

void mark_removed(const std::string& path) {
  const Fd mark(open(removal_mark(path).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

void remove_tree(const std::string& path) {
  // A signal handler may remove a file or an empty directory, and nftw allocates.
  if (std::remove(path.c_str()) == 0 || errno == ENOENT) return;
  constexpr int kOpenDirectories = 16;
  nftw(
      path.c_str(), [](const char* entry, const struct stat*, int, FTW*) { return std::remove(entry); },
      kOpenDirectories, FTW_DEPTH | FTW_PHYS);
}

// The recorded pid stands for the live one.
std::string with_live_pid(const std::string& path) {
  const std::string recorded = fmt::format("/proc/{}/", runtime.replay->recorded_pid);
  return (path + '/').starts_with(recorded) ? "/proc/self" + path.substr(recorded.size() - 1) : path;
}

void copy_into(const std::string& place, const std::string& source, uint64_t size) {
  const bool is_new = !is_present(place);
  const Fd from(open(source.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (fstat(from.get(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  try {
    const Fd to(
        open(place.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, (status.st_mode & 0777) | S_IRUSR | S_IWUSR));
    if (!to) throw system_error("cannot create {}", place);
    format::copy_file(from.get(), to.get(), size);
    const std::array<timespec, 2> unwritten = {{{kUnwrittenTime, 0}, {kUnwrittenTime, 0}}};
    if (is_new) futimens(to.get(), unwritten.data());
  } catch (const Error& error) {
    stop_replay(StopReason::kUnsupported,
                fmt::format("the scratch view needs a copy of {}, but {}; set TMPDIR to a directory with room", source,
                            error.what()));
  }
}

}  // namespace

bool changes_in_constructor(const char* path) {
  if (current_thread.outside > 0 || (runtime.started && current_thread.loading == 0)) return false;
  const Unnoticed unnoticed;
  if (!runtime.started && gettid() != getpid()) return false;  // UCX has a thread running by now.
  // heaptrack 1.4 opens the FIFO to its other half here.
  struct stat status {};
  return join_replay() && (stat(path, &status) != 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
}

// ".." is taken by its name, so that no path leads out of the scratch view.
std::string absolute_path(int directory, std::string_view path) {
  std::string whole(path);
  if (!path.starts_with('/')) {
    const std::string base =
        directory == AT_FDCWD ? view::program_path(working_directory()) : path_of_descriptor(directory);
    whole = base + '/' + whole;
  }
  std::string normal;
  for (const std::string_view part : split(whole, '/')) {
    if (part == "..") {
      normal.resize(std::min(normal.rfind('/'), normal.size()));
    } else if (part != ".") {
      normal.append("/").append(part);
    }
  }
  return normal.empty() ? "/" : normal;
}

std::string place_of_code(const char* name) {
  if (!in_scratch_view() || !contains(name, "/")) return name;
  const Unnoticed unnoticed;
  std::string place = view::for_reading(absolute_path(AT_FDCWD, name));
  if (view::program_path(place) == place) return name;
  chmod(place.c_str(), S_IRWXU);  // A double does not get the mode that open() or fchmod() gave the file.
  return place;
}

std::string path_of_descriptor(int descriptor) {
  return view::program_path(read_link(fmt::format("/proc/self/fd/{}", descriptor)));
}

bool is_live_path(std::string_view path) {
  constexpr std::array<std::string_view, 9> kDevices = {"/dev/null",   "/dev/zero",       "/dev/full",
                                                        "/dev/stdout", "/dev/stderr",     "/dev/fd/1",
                                                        "/dev/fd/2",   "/proc/self/fd/1", "/proc/self/fd/2"};
  constexpr std::array<std::string_view, 4> kMemoryFiles = {"maps", "mem", "pagemap", "auxv"};
  return std::ranges::count(kDevices, path) != 0 ||
         (path.starts_with("/proc/") && std::ranges::count(kMemoryFiles, file_name(path)) != 0);
}

void clear_scratch_view() {
  for (const std::string_view name : {kViewName, kRemovedName}) {
    const std::string directory = runtime.replay->path(name);
    remove_tree(directory);
    if (mkdir(directory.c_str(), S_IRWXU) != 0) throw system_error("cannot create {}", directory);
  }
}

int enter_directory(const std::string& path) {
  if (chdir(view::for_reading(path).c_str()) == 0) return 0;
  view::make_directory(path);
  if (chdir(double_of(path).c_str()) == 0) return 0;
  stop_replay(StopReason::kUnsupported, fmt::format("cannot enter {}: {}", path, error_text(errno)));
}

namespace view {

std::string place_of(const std::string& path) {
  std::string place = double_of(path);
  for (size_t end = place.size() - path.size(); (end = place.find('/', end + 1)) != std::string::npos;) {
    mkdir(place.substr(0, end).c_str(), S_IRWXU);
  }
  return place;
}

std::string program_path(const std::string& place) {
  if (runtime.replay == nullptr) return place;
  const std::string root = double_of("/");
  return place.starts_with(root) ? place.substr(root.size() - 1) : place;
}

std::string for_reading(const std::string& path) {
  const std::string place = double_of(path);
  const bool is_removed = is_present(removal_mark(path));
  struct stat status {};
  if (lstat(place.c_str(), &status) != 0) return is_removed ? "" : with_live_pid(path);
  // The double of a directory holds only what was written there.
  return S_ISDIR(status.st_mode) && !is_removed && is_present(path) ? path : place;
}

std::string for_writing(const std::string& path, uint64_t size) {
  std::string place = place_of(path);
  if (size > 0 && !is_present(place)) copy_into(place, for_reading(path), size);
  return place;
}

std::string replace(const std::string& path, const std::string& source) {
  std::string place = place_of(path);
  copy_into(place, source, UINT64_MAX);
  return place;
}

int remove(const std::string& path) {
  if (!is_present(for_reading(path))) return -1;
  remove_tree(double_of(path));
  mark_removed(path);
  return 0;
}

int rename(const std::string& from, const std::string& to) {
  if (from == to) return 0;
  struct stat status {};
  if (lstat(for_reading(from).c_str(), &status) != 0) return -1;
  if (S_ISDIR(status.st_mode)) make_directory(from);
  const std::string place = place_of(to);
  if (std::rename(for_writing(from).c_str(), place.c_str()) != 0) return -1;
  mark_removed(from);
  return utimensat(AT_FDCWD, place.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

int make_directory(const std::string& path) {
  const bool existed = is_present(for_reading(path));
  const int result = mkdir(place_of(path).c_str(), S_IRWXU);
  if (existed) errno = EEXIST;
  return existed ? -1 : result;
}

}  // namespace view
}  // namespace mpirr::journal
