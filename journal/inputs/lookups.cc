// Questions about files and directories. A replay gets the recorded answers, whatever has become of the files.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/core/modules.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/edited_sources.h"
#include "journal/inputs/opening.h"
#include "journal/inputs/peers.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {
namespace {

// One question about a path. `ask` takes the path to give the kernel.
struct Lookup {
  std::string_view function;
  int directory;
  const char* path;
  uint64_t argument = 0;

  template <typename Ask, typename Used>
  auto take(void* out, size_t capacity, Ask ask, Used used) const {
    const bool has_path = path != nullptr && *path != '\0';
    // Nothing is known of a socket, or of what a library opened for itself.
    if (!has_path && descriptor_tag(directory) == 0) return ask(path);
    // Python looks for modules where the script really lies, and a copy must find the original's.
    const bool may_be_edited = has_path && function != "realpath";
    if (const char* text = may_be_edited ? edited_text(directory, path) : nullptr) return ask(text);
    const InputRequest request{InputKind::kLookUp, function, has_path ? path_as_subject(path) : "",
                               has_path ? argument : descriptor_tag(directory)};
    const auto ask_in_view = [&] { return has_path && in_scratch_view() ? ask(viewed().c_str()) : ask(path); };
    const auto result = take_input(request, out, capacity, ask_in_view, used);
    if (has_path && (result != -1 || errno == ENOENT)) follow_presence(directory, path, result != -1);
    return result;
  }

  template <typename Out, typename Ask>
  int take(Out* out, Ask ask) const {
    return take(out, sizeof *out, ask, [](int) { return sizeof(Out); });
  }

  template <typename Ask>
  int take(Ask ask) const {
    return take(static_cast<char*>(nullptr), ask);
  }

  [[nodiscard]] std::string viewed() const {
    const OutsideProgram outside;
    return view::for_reading(absolute_path(directory, path));
  }
};

using PathBuffer = std::array<char, PATH_MAX>;

// For a question whose answer is a path, which `ask` puts in `answer`.
template <typename Ask>
bool take_path(const Lookup& lookup, PathBuffer& answer, Ask ask) {
  const auto ask_in_view = [&](const char* path) {
    if (ask(path) == nullptr) return -1;
    if (in_scratch_view()) std::strcpy(answer.data(), view::program_path(answer.data()).c_str());
    return 0;
  };
  answer.back() = '\0';
  return lookup.take(answer.data(), answer.size() - 1, ask_in_view,
                     [&](int) { return std::strlen(answer.data()) + 1; }) == 0;
}

// What readdir() returned last for each directory of a replay.
dirent& served_entry(DIR* directory) {
  static constinit std::mutex mutex;
  static auto* const entries = new std::map<int, dirent>;
  const std::lock_guard lock(mutex);
  return (*entries)[dirfd(directory)];
}

// Before 2.33, glibc has stat and its kin only under other names, which take the version of the structure first.
template <SymbolText kName, SymbolText kOldName, SymbolText kOldVersion, typename... Arguments>
int next_stat(Arguments... arguments) {
  if (strverscmp(gnu_get_libc_version(), "2.33") >= 0) {
    return reinterpret_cast<int (*)(Arguments...)>(NextSymbol<kName, "">::address())(arguments...);
  }
  return reinterpret_cast<int (*)(int, Arguments...)>(NextSymbol<kOldName, kOldVersion>::address())(1, arguments...);
}

}  // namespace

MPIRR_ENTRY_64(int, stat, (const char* path, struct stat* out)) {
  return Lookup{"stat", AT_FDCWD, path}.take(
      out, [&](const char* name) { return next_stat<"stat", "__xstat", "GLIBC_2.2.5">(name, out); });
}

MPIRR_ENTRY_64(int, lstat, (const char* path, struct stat* out)) {
  return Lookup{"lstat", AT_FDCWD, path}.take(
      out, [&](const char* name) { return next_stat<"lstat", "__lxstat", "GLIBC_2.2.5">(name, out); });
}

MPIRR_ENTRY_64(int, fstat, (int descriptor, struct stat* out)) {
  return Lookup{"fstat", descriptor, ""}.take(
      out, [&](const char*) { return next_stat<"fstat", "__fxstat", "GLIBC_2.2.5">(descriptor, out); });
}

MPIRR_ENTRY_64(int, fstatat, (int directory, const char* path, struct stat* out, int flags)) {
  return Lookup{"fstatat", directory, path}.take(out, [&](const char* name) {
    return next_stat<"fstatat", "__fxstatat", "GLIBC_2.4">(directory, name, out, flags);
  });
}

// Programs built with glibc before 2.33 call these instead.
MPIRR_ENTRY_64(int, __xstat, (int /*version*/, const char* path, struct stat* out)) { return mpirr_stat(path, out); }
MPIRR_ENTRY_64(int, __lxstat, (int /*version*/, const char* path, struct stat* out)) { return mpirr_lstat(path, out); }
MPIRR_ENTRY_64(int, __fxstat, (int /*version*/, int descriptor, struct stat* out)) {
  return mpirr_fstat(descriptor, out);
}
MPIRR_ENTRY_64(int, __fxstatat, (int /*version*/, int directory, const char* path, struct stat* out, int flags)) {
  return mpirr_fstatat(directory, path, out, flags);
}

MPIRR_ENTRY(int, statx, (int directory, const char* path, int flags, unsigned mask, struct statx* out)) {
  return Lookup{"statx", directory, path}.take(
      out, [&](const char* name) { return MPIRR_NEXT(statx)(directory, name, flags, mask, out); });
}

MPIRR_ENTRY_64(int, statvfs, (const char* path, struct statvfs* out)) {
  return Lookup{"statvfs", AT_FDCWD, path}.take(out, [&](const char* name) { return MPIRR_NEXT(statvfs)(name, out); });
}

MPIRR_ENTRY(int, access, (const char* path, int mode)) {
  return Lookup{"access", AT_FDCWD, path, static_cast<uint64_t>(mode)}.take(
      [&](const char* name) { return MPIRR_NEXT(access)(name, mode); });
}

MPIRR_ENTRY(int, faccessat, (int directory, const char* path, int mode, int flags)) {
  return Lookup{"faccessat", directory, path, static_cast<uint64_t>(mode)}.take(
      [&](const char* name) { return MPIRR_NEXT(faccessat)(directory, name, mode, flags); });
}

MPIRR_ENTRY(ssize_t, readlinkat, (int directory, const char* path, char* out, size_t size)) {
  return Lookup{"readlink", directory, path, size}.take(
      out, size, [&](const char* name) { return MPIRR_NEXT(readlinkat)(directory, name, out, size); }, std::identity());
}

MPIRR_ENTRY(ssize_t, readlink, (const char* path, char* out, size_t size)) {
  return Lookup{"readlink", AT_FDCWD, path, size}.take(
      out, size, [&](const char* name) { return MPIRR_NEXT(readlink)(name, out, size); }, std::identity());
}

MPIRR_ENTRY(char*, realpath, (const char* path, char* out)) {
  const auto resolve = MPIRR_NEXT_VERSION(realpath, "GLIBC_2.3");
  if (runtime.replay == nullptr && input_mode() != Mode::kRecord) return resolve(path, out);
  PathBuffer answer;
  if (!take_path({"realpath", AT_FDCWD, path}, answer, [&](const char* name) { return resolve(name, answer.data()); }))
    return nullptr;
  const FlagScope heap = use_program_heap();
  return out != nullptr ? std::strcpy(out, answer.data()) : strdup(answer.data());
}

MPIRR_ENTRY(char*, __realpath_chk, (const char* path, char* out, size_t capacity)) {
  return capacity >= PATH_MAX ? mpirr_realpath(path, out) : MPIRR_NEXT(__realpath_chk)(path, out, capacity);
}

// A replay knows its directory without the journal, unless that is gone and its double stands in.
MPIRR_ENTRY(char*, getcwd, (char* out, size_t size)) {
  if (!in_scratch_view() && (out != nullptr || input_mode() != Mode::kRecord)) return MPIRR_NEXT(getcwd)(out, size);
  std::string path = (OutsideProgram(), working_directory());
  if (path.empty()) return MPIRR_NEXT(getcwd)(out, size);
  if (in_scratch_view()) path = (OutsideProgram(), view::program_path(path));
  const FlagScope heap = use_program_heap();
  if (out == nullptr && size == 0) return strdup(path.c_str());
  if (size <= path.size()) {
    errno = ERANGE;
    return nullptr;
  }
  if (out == nullptr) out = static_cast<char*>(malloc(size));
  return out != nullptr ? std::strcpy(out, path.c_str()) : nullptr;
}

MPIRR_ENTRY(DIR*, opendir, (const char* path)) {
  DIR* directory = nullptr;
  take_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, [&](const char* place, int /*flags*/) {
    directory = MPIRR_NEXT(opendir)(place);
    return directory != nullptr ? dirfd(directory) : -1;
  });
  return directory;
}

MPIRR_ENTRY(int, closedir, (DIR * directory)) {
  if (directory != nullptr) forget_descriptor(dirfd(directory));
  return MPIRR_NEXT(closedir)(directory);
}

MPIRR_ENTRY_64(dirent*, readdir, (DIR * directory)) {
  const Mode mode = input_mode();
  if (mode < Mode::kRecord) return MPIRR_NEXT(readdir)(directory);
  const InputRequest request{InputKind::kLookUp, "readdir", {}, descriptor_tag(dirfd(directory))};
  if (const auto answer = mode == Mode::kReplay ? serve_input(request) : std::nullopt) {
    dirent& entry = served_entry(directory);
    if (answer->deliver(std::as_writable_bytes(std::span(&entry, 1))) != 1) {
      return list_new_module(directory, entry) ? &entry : nullptr;
    }
    note_listed_name(directory, entry.d_name);
    return &entry;
  }
  dirent* entry = MPIRR_NEXT(readdir)(directory);
  const size_t size = entry != nullptr ? offsetof(dirent, d_name) + std::strlen(entry->d_name) + 1 : 0;
  if (writes_journal())
    record_input(request, entry != nullptr ? 1 : 0, {reinterpret_cast<const std::byte*>(entry), size});
  if (!runs_edited_script()) return entry;
  // An added import makes Python list the directory again.
  if (entry != nullptr) note_listed_name(directory, entry->d_name);
  return entry == nullptr && list_new_module(directory, served_entry(directory)) ? &served_entry(directory) : entry;
}

// glibc's own glob and scandir do not go through the functions above.
MPIRR_ENTRY_64(int, glob, (const char* pattern, int flags, int (*on_error)(const char*, int), glob_t* found)) {
  if (input_mode() >= Mode::kRecord && found != nullptr && (flags & GLOB_ALTDIRFUNC) == 0) {
    flags |= GLOB_ALTDIRFUNC;
    found->gl_opendir = [](const char* path) -> void* { return opendir(path); };
    found->gl_readdir = [](void* directory) { return mpirr_readdir(static_cast<DIR*>(directory)); };
    found->gl_closedir = [](void* directory) { mpirr_closedir(static_cast<DIR*>(directory)); };
    found->gl_stat = mpirr_stat;
    found->gl_lstat = mpirr_lstat;
  }
  const FlagScope heap = use_program_heap();
  return MPIRR_NEXT(glob)(pattern, flags, on_error, found);
}

MPIRR_ENTRY_64(int, scandir,
               (const char* path, dirent*** list, int (*keep)(const dirent*),
                int (*compare)(const dirent**, const dirent**))) {
  if (input_mode() < Mode::kRecord) return MPIRR_NEXT(scandir)(path, list, keep, compare);
  DIR* directory = mpirr_opendir(path);
  if (directory == nullptr) return -1;
  const FlagScope heap = use_program_heap();
  std::vector<dirent*> entries;
  while (const dirent* entry = mpirr_readdir(directory)) {
    if (keep != nullptr && keep(entry) == 0) continue;
    entries.push_back(static_cast<dirent*>(
        std::memcpy(malloc(sizeof *entry), entry, std::min<size_t>(entry->d_reclen, sizeof *entry))));
  }
  mpirr_closedir(directory);
  if (compare != nullptr)
    std::ranges::stable_sort(entries, [&](const dirent* a, const dirent* b) { return compare(&a, &b) < 0; });
  *list = static_cast<dirent**>(calloc(entries.size() + 1, sizeof(void*)));
  std::ranges::copy(entries, *list);
  return static_cast<int>(entries.size());
}

}  // namespace mpirr::journal
