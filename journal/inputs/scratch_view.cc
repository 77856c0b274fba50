#include "journal/inputs/scratch_view.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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
#include "journal/recorded_files.h"
#include "journal/stacks/signals.h"

namespace mpirr::journal {
namespace {

std::string shared_path(std::string_view name) {
  const Settings& settings = runtime.replay->settings;
  return fmt::format("{}/{}", settings.is_rerun() ? settings.job_scratch : settings.scratch, name);
}

std::string root_of(view::Layer layer) {
  const std::string& host = runtime.replay->settings.host;
  return layer == view::Layer::kJob || host.empty() ? shared_path(kViewName) : shared_path(kHostViewsName) + '/' + host;
}

bool has_host_layer() { return !runtime.replay->settings.host.empty(); }

std::string removal_mark(const std::string& path) {
  return fmt::format("{}/{:x}", shared_path(kRemovedName), format::checksum(format::text_bytes(path), 0));
}

bool is_present(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0;
}

// From the inside out, since most are there already, and each try may be a request to a server.
std::string with_directory(std::string place) {
  std::vector<size_t> missing;
  for (size_t end = place.rfind('/'); end != 0 && end != std::string::npos; end = place.rfind('/', end - 1)) {
    if (mkdir(place.substr(0, end).c_str(), S_IRWXU) == 0 || errno != ENOENT) break;
    missing.insert(missing.begin(), end);
  }
  for (const size_t end : missing) mkdir(place.substr(0, end).c_str(), S_IRWXU);
  return place;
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

// The file that a double starts from, if it is a regular one.
struct Original {
  explicit Original(const std::string& source)
      : path(source), file(open(source.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) file.close();
  }

  void fill(int to, uint64_t copied, uint64_t length, bool is_new) const {
    if (file) format::copy_file(file.get(), to, copied);
    if (std::cmp_less(lseek(to, 0, SEEK_CUR), length) && ftruncate(to, static_cast<off_t>(length)) != 0)
      throw system_error("cannot extend it");
    if (!is_new) return;
    if (file) fchmod(to, (status.st_mode & 0777) | S_IRUSR | S_IWUSR);
    const std::array<timespec, 2> unwritten = {{{kUnwrittenTime, 0}, {kUnwrittenTime, 0}}};
    futimens(to, unwritten.data());
  }

  [[noreturn]] void stop(const Error& error) const {
    stop_replay(StopReason::kUnsupported,
                fmt::format("the scratch view needs a copy of {}, but {}; {}", path, error.what(),
                            reruns() ? "make room in " + shared_path("") : "set TMPDIR to a directory with room"));
  }

  std::string path;
  struct stat status {};
  Fd file;
};

void copy_into(const std::string& place, const std::string& source, uint64_t size, uint64_t length = 0) {
  const bool is_new = !is_present(place);
  const Original original(source);
  if (!original.file && length == 0) return;
  try {
    const Fd to(open(place.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!to) throw system_error("cannot create {}", place);
    original.fill(to.get(), size, length, is_new);
  } catch (const Error& error) {
    original.stop(error);
  }
}

}  // namespace

bool changes_in_constructor(const char* path) {
  // In a rerun, no Landlock holds the threads that constructors have started.
  const bool is_unguarded = !current_thread.adopted && reruns();
  if (current_thread.outside > 0 || (runtime.started && current_thread.loading == 0 && !is_unguarded)) return false;
  const Unnoticed unnoticed;
  if (!runtime.started && !stacks::is_main_thread()) return false;  // UCX has a thread running by now.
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
    for (const std::string& made : {directory, shared_path(name)}) {
      if (mkdir(made.c_str(), S_IRWXU) != 0 && errno != EEXIST) throw system_error("cannot create {}", made);
    }
  }
}

int enter_directory(const std::string& path) {
  if (chdir(view::for_reading(path).c_str()) == 0) return 0;
  view::make_directory(path);
  if (chdir(view::double_of(path).c_str()) == 0) return 0;
  stop_replay(StopReason::kUnsupported, fmt::format("cannot enter {}: {}", path, error_text(errno)));
}

namespace view {

std::string double_of(const std::string& path) {
  std::string on_host = root_of(Layer::kHost) + path;
  return !has_host_layer() || is_present(on_host) ? on_host : root_of(Layer::kJob) + path;
}

bool has_double(const std::string& path) { return is_present(double_of(path)); }

std::string place_of(const std::string& path, Layer layer) {
  std::string place = double_of(path);
  return has_host_layer() && is_present(place) ? place : with_directory(root_of(layer) + path);
}

std::string program_path(const std::string& place) {
  if (runtime.replay == nullptr) return place;
  for (const std::string& root : {root_of(Layer::kJob), root_of(Layer::kHost), runtime.replay->path(kViewName)}) {
    if (place.starts_with(root) && place[root.size()] == '/') return place.substr(root.size());
  }
  return place;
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
  if (size == 0 || is_present(place)) return place;
  const std::string source = for_reading(path);
  if (!reruns()) copy_into(place, source, size);
  return reruns() && Original(source).file ? seed(path, Layer::kJob, source, size, 0) : place;
}

std::string seed(const std::string& path, Layer layer, const std::string& source, uint64_t copied, uint64_t length) {
  std::string place = place_of(path, layer);
  if (copied == 0 && length == 0) {
    const Fd empty(open(place.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, 0666));
    return place;
  }
  if (is_present(place)) return place;
  const Original original(source);
  try {
    make_once(runtime.replay->settings.job_scratch, place, std::min<uint64_t>(copied, original.status.st_size),
              [&](int draft) { original.fill(draft, copied, length, true); });
  } catch (const Error& error) {
    original.stop(error);
  }
  return place;
}

std::string private_copy(const std::string& path, const std::string& source, uint64_t length) {
  std::string place = with_directory(runtime.replay->path(kViewName) + path);
  unlink(place.c_str());  // An earlier one may still be open.
  const Fd made(open(place.c_str(), O_RDONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
  copy_into(place, source, UINT64_MAX, length);
  return place;
}

void mark_removed(const std::string& path) {
  if (!is_present(path)) return;
  const Fd mark(open(removal_mark(path).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

std::string replace(const std::string& path, const std::string& source) {
  std::string place = place_of(path);
  copy_into(place, source, UINT64_MAX);
  return place;
}

int remove(const std::string& path) {
  if (!is_present(for_reading(path))) return -1;
  mark_removed(path);
  remove_tree(root_of(Layer::kJob) + path);
  if (has_host_layer()) remove_tree(root_of(Layer::kHost) + path);
  return 0;
}

int rename(const std::string& from, const std::string& to) {
  if (from == to) return 0;
  struct stat status {};
  if (lstat(for_reading(from).c_str(), &status) != 0) return -1;
  if (S_ISDIR(status.st_mode)) make_directory(from);
  const std::string source = for_writing(from);
  const std::string root = source.substr(0, source.size() - from.size());
  const std::string place = with_directory(root + to);
  if (std::rename(source.c_str(), place.c_str()) != 0) return -1;
  mark_removed(from);
  if (has_host_layer()) {
    const std::string other = root_of(root == root_of(Layer::kJob) ? Layer::kHost : Layer::kJob);
    S_ISDIR(status.st_mode) ? std::rename((other + from).c_str(), with_directory(other + to).c_str())
                            : unlink((other + to).c_str());
  }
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
