#include "journal/inputs/opening.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <optional>

#include "base/error.h"
#include "base/fd.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/core/input.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/edited_sources.h"
#include "journal/inputs/inputs.h"
#include "journal/inputs/scratch_view.h"
#include "journal/inputs/writing.h"

namespace mpirr::journal {
namespace {

// Where a replay gets what the program reads. It is the result of an open in the journal.
enum class Contents : uint8_t {
  kStored = 0,     // A regular file, kept as it was when it was opened.
  kFollowed = 1,   // One that is being written. Each read is journalled, since others may write to it too.
  kStream = 2,     // A pipe, a device or a file of the kernel's. Each read is journalled.
  kDirectory = 3,  // Each entry is journalled.
  kLive = 4,       // See is_live_path(). Also a file without a name.
};

struct OpenedFile {
  uint64_t size = 0;
  uint64_t stored_id = 0;
  int64_t position = 0;  // Not 0 only for standard input.
};

bool opens_for_writing(int flags) { return (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0; }
bool opens_nameless(int flags) { return (flags & O_TMPFILE) == O_TMPFILE; }

Reads reads_of(Contents contents) {
  if (contents == Contents::kStored) return Reads::kStored;
  return contents == Contents::kFollowed || contents == Contents::kStream ? Reads::kJournalled : Reads::kLive;
}

// Fortran opens every file for reading and writing. An input is stored at its first opening; storing an output at each
// would take space quadratic in its length.
bool was_opened_for_writing(const std::string& path) {
  static constinit std::array<std::atomic<uint64_t>, 1024> recent;
  const uint64_t hash = format::checksum(format::text_bytes(path), 0);
  return recent[hash % recent.size()].exchange(hash) == hash;
}

Contents classify_contents(const std::string& path, int flags, const struct stat& status) {
  if (S_ISDIR(status.st_mode)) return Contents::kDirectory;
  if (is_live_path(path) || opens_nameless(flags)) return Contents::kLive;
  const bool is_kernels = path.starts_with("/sys/") || (path.starts_with("/proc/") && status.st_size == 0);
  if (!S_ISREG(status.st_mode) || is_kernels || (flags & O_PATH) != 0) return Contents::kStream;
  const bool is_output = (flags & O_ACCMODE) != O_RDONLY &&
                         (was_opened_for_writing(path) || (flags & O_ACCMODE) == O_WRONLY || (flags & O_APPEND) != 0);
  if (is_output || status.st_size == 0 || is_open_for_writing(path)) return Contents::kFollowed;
  return runtime.recorder->files().is_worth_keeping(tag_of(path), status) ? Contents::kStored : Contents::kFollowed;
}

Contents record_opened(const InputRequest& request, int descriptor, const std::string& path, int flags,
                       off_t position = 0) {
  struct stat status {};
  fstat(descriptor, &status);
  const Contents contents = classify_contents(path, flags, status);
  OpenedFile file{.size = static_cast<uint64_t>(status.st_size), .position = position};
  if (contents == Contents::kStored) file.stored_id = runtime.recorder->files().keep(descriptor, path, status);
  record_input(request, static_cast<int64_t>(contents), format::bytes_of(file));
  return contents;
}

OpenedFile opened_file_in(const InputAnswer& answer) {
  OpenedFile file;
  answer.deliver(std::as_writable_bytes(std::span(&file, 1)));
  return file;
}

bool has_contents(const std::string& path, const format::StoredFile& file) {
  try {
    return format::file_matches(path, file.size, file.hash);
  } catch (const Error&) {
    return false;
  }
}

// A file with the recorded contents, checked once. Nothing if only their checksum was kept, and they are gone.
std::optional<std::string> find_contents(const format::StoredFile& file) {
  const std::string copy = format::stored_file_path(runtime.replay->settings.rank_directory, file.hash);
  // A pack also has the files that were too large to store.
  const bool is_stored = file.kept == format::StoredFile::Kept::kContents || access(copy.c_str(), F_OK) == 0;
  const std::string source = is_stored ? copy : file.path;
  if (is_known(source + file.hash)) return source;
  if (has_contents(source, file)) {
    is_news(source + file.hash);
    return source;
  }
  if (!is_stored) return std::nullopt;
  stop_replay(StopReason::kDamaged,
              fmt::format("{}, the recording's copy of {}, is missing, or damaged between offsets 0 and {}", source,
                          file.path, file.size));
}

// Nothing for a file that is opened for writing, and whose contents are gone.
std::optional<std::string> stand_in_for_stored(uint64_t id, int flags) {
  const format::StoredFile* file = runtime.replayer->stored_file(id);
  if (file == nullptr || file->kept == format::StoredFile::Kept::kNothing) {
    stop_replay(StopReason::kUnsupported,
                fmt::format("the recording lacks the contents of {}", file != nullptr ? file->path : "a file"));
  }
  // What the program wrote itself stays one file, so that its other descriptors see the same.
  if (std::string own = view::for_reading(file->path); view::program_path(own) != own) {
    if (has_contents(own, *file)) return own;
    if (!runtime.replay->settings.exact && is_news("own " + file->path)) {
      warn_replay(fmt::format("the program reads {} as it was recorded, not as it has just written it", file->path));
    }
  }
  auto source = find_contents(*file);
  if (opens_for_writing(flags)) return source ? std::optional(view::replace(file->path, *source)) : std::nullopt;
  if (!source) stop_at_changed_file(file->path);
  return source;
}

std::string stand_in_for_followed(const std::string& path, uint64_t size, int flags) {
  // Reads come from the journal, so the old bytes matter only to --keep-files.
  std::string place = view::for_writing(path, size <= format::kLargestStoredFile ? size : 0);
  const Fd file(open(place.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  const auto found = static_cast<uint64_t>(lseek(file.get(), 0, SEEK_END));
  if (found < size || (found > size && runtime.replay->settings.exact)) {
    std::ignore = ftruncate(file.get(), static_cast<off_t>(size));
  }
  const std::array<timespec, 2> unwritten = {{{kUnwrittenTime, 0}, {kUnwrittenTime, 0}}};
  if (found == 0 && !opens_for_writing(flags)) futimens(file.get(), unwritten.data());
  return place;
}

// For a child, or a program that was changed: the scratch view over the files as they are now.
std::string stand_in_without_record(const std::string& path, int flags) {
  if (opens_nameless(flags)) return runtime.replay->path(kTemporaryName);
  std::string present = view::for_reading(path);
  if (is_live_path(path) || !opens_for_writing(flags)) return present;
  struct stat status {};
  if (stat(present.c_str(), &status) != 0) return (flags & O_CREAT) != 0 ? view::place_of(path) : "";
  if (S_ISDIR(status.st_mode)) return present;
  if (!S_ISREG(status.st_mode) || path.starts_with("/proc/") || path.starts_with("/sys/")) return "/dev/null";
  return view::for_writing(path, (flags & O_TRUNC) != 0 ? 1 : UINT64_MAX);
}

std::optional<std::string> stand_in_for(Contents contents, const OpenedFile& file, const std::string& path, int flags) {
  switch (contents) {
    case Contents::kStored: return stand_in_for_stored(file.stored_id, flags);
    case Contents::kFollowed: return stand_in_for_followed(path, file.size, flags);
    case Contents::kDirectory:
      if (access((view::for_reading(path) + "/.").c_str(), R_OK) == 0 && !view::for_reading(path).empty())
        return view::for_reading(path);
      view::make_directory(path);
      return view::place_of(path);
    case Contents::kLive: return stand_in_without_record(path, flags);
    default: return "/dev/null";
  }
}

// Nobody else can write to a file without a name, nor has a peer done so before MPI_Init. A file that is mapped window
// by window would take space quadratic in its length.
bool is_worth_storing_mapped(const struct stat& status) {
  constexpr uint32_t kMostVersions = 8;
  static constinit std::array<std::atomic<uint32_t>, 256> versions;
  return runtime.claimed && S_ISREG(status.st_mode) && status.st_nlink > 0 && status.st_size > 0 &&
         std::cmp_less_equal(status.st_size, format::kLargestStoredFile) &&
         versions[status.st_ino % versions.size()]++ < kMostVersions;
}

// A file that the program can write must stay the one that its descriptor names.
Fd restore_mapped_file(int descriptor, uint64_t id) {
  const format::StoredFile* file = runtime.replayer->stored_file(id);
  const std::string own = fmt::format("/proc/self/fd/{}", descriptor);
  if (file == nullptr || file->kept == format::StoredFile::Kept::kNothing || has_contents(own, *file)) return {};
  const auto source = find_contents(*file);
  if (!source) stop_at_changed_file(file->path);
  Fd contents(open(source->c_str(), O_RDONLY | O_CLOEXEC));
  if (!is_writable(descriptor)) return contents;
  try {
    const Fd rewritten(open(own.c_str(), O_WRONLY | O_CLOEXEC));
    if (!rewritten) throw system_error("cannot open it");
    format::copy_file(contents.get(), rewritten.get(), file->size);
  } catch (const Error& error) {
    stop_replay(StopReason::kUnsupported,
                fmt::format("cannot restore the mapped file {}: {}", file->path, error.what()));
  }
  return {};
}

}  // namespace

std::string_view path_as_subject(std::string_view path) {
  for (const std::string_view numbered : {"/proc/self/fd/", "/proc/self/task/"}) {
    if (path.starts_with(numbered)) return numbered;
  }
  // Python compiles a module into a file that is named after an address, and then renames it.
  const size_t suffix = path.rfind(".pyc.");
  const bool is_draft =
      suffix != std::string_view::npos && path.find_first_not_of("0123456789", suffix + 5) == std::string_view::npos;
  return is_draft ? path.substr(0, suffix + 5) : path;
}

int take_open(int directory, const char* path, int flags, const std::function<int(const char*, int)>& open) {
  if (path == nullptr) return open(path, flags);
  const Mode mode = input_mode();
  const bool is_viewed = in_scratch_view() || (opens_for_writing(flags) && changes_in_constructor(path));
  if (!is_viewed && mode < Mode::kRecord) return open(path, flags);
  if (const char* text = opens_for_writing(flags) ? nullptr : edited_text(directory, path)) return open(text, flags);
  constexpr int kTellingFlags = O_ACCMODE | O_APPEND | O_CREAT | O_TRUNC | O_DIRECTORY;
  // OpenCL's loader lists its drivers once. Open MPI 4 has it do so through hwloc, but not in a replay, where that is
  // left to a program that uses hwloc too, as GROMACS does.
  const bool is_listed_once = std::string_view(path) == "/etc/OpenCL/vendors";
  const InputRequest request{InputKind::kOpen, "open", path_as_subject(path),
                             static_cast<uint64_t>(flags & kTellingFlags), is_listed_once};
  const auto answer = mode == Mode::kReplay ? serve_input(request) : std::nullopt;
  if (mode == Mode::kReplay && !answer && is_listed_once) return errno = ENOENT, -1;
  if (answer && answer->deliver() == -1) return -1;

  std::optional<std::string> stand_in;
  Reads reads = Reads::kLive;
  if (is_viewed && *path != '\0') {
    const Unnoticed unnoticed;
    const std::string whole_path = absolute_path(directory, path);
    if (answer) {
      const auto contents = static_cast<Contents>(answer->result);
      stand_in = stand_in_for(contents, opened_file_in(*answer), whole_path, flags);
      reads = stand_in ? reads_of(contents) : Reads::kLost;
      // Fortran opens its outputs for reading too, and each run overwrites those of the last.
      if (!stand_in) stand_in = stand_in_for_followed(whole_path, opened_file_in(*answer).size, flags);
      flags &= ~(O_EXCL | O_NOFOLLOW | O_DIRECT | O_NOATIME);
    } else {
      stand_in = stand_in_without_record(whole_path, flags);
    }
  }
  const int descriptor = open(stand_in ? stand_in->c_str() : path, flags);
  if (mode < Mode::kRecord) return descriptor;
  if (mode == Mode::kRecord && descriptor < 0) return static_cast<int>(record_input(request, -1));

  const Unnoticed unnoticed;
  const std::string whole_path = absolute_path(directory, path);
  if (mode == Mode::kRecord) reads = reads_of(record_opened(request, descriptor, whole_path, flags));
  if (answer && stand_in && descriptor < 0) {
    stop_replay(StopReason::kUnsupported, fmt::format("cannot open {} in place of {}: {}", *stand_in, path,
                                                      error_text(unnoticed.keeper.value())));
  }
  track_file(descriptor, request.subject, whole_path, reads, (flags & O_ACCMODE) != O_RDONLY);
  return descriptor;
}

Fd stand_in_for_mapping(int descriptor) {
  if (!reads_through_journal(descriptor)) return {};
  const InputRequest request{
      .kind = InputKind::kOpen, .function = "mmap", .argument = descriptor_tag(descriptor), .is_optional = true};
  const auto answer = input_mode() == Mode::kReplay ? serve_input(request) : std::nullopt;
  const Unnoticed unnoticed;
  if (answer) return restore_mapped_file(descriptor, opened_file_in(*answer).stored_id);
  struct stat status {};
  if (runtime.mode == Mode::kRecord && fstat(descriptor, &status) == 0 && is_worth_storing_mapped(status)) {
    const OpenedFile file{.stored_id =
                              runtime.recorder->files().keep(descriptor, path_of_descriptor(descriptor), status)};
    record_input(request, static_cast<int64_t>(Contents::kStored), format::bytes_of(file));
  }
  return {};
}

void stop_at_changed_file(const std::string& path) {
  stop_replay(
      StopReason::kDamaged,
      fmt::format("{} has changed since it was recorded, and the recording has only its checksum; restore it", path));
}

void take_standard_input() {
  const InputRequest request{InputKind::kOpen, "open", "standard input"};
  const auto answer = input_mode() == Mode::kReplay ? serve_input(request) : std::nullopt;
  const InputRequest merging{.kind = InputKind::kMachine, .function = "2>&1", .is_optional = true};
  bool is_merged = answer && serve_input(merging) && runtime.replay->settings.exact;
  const OutsideProgram outside;
  Contents contents = Contents::kStream;
  if (runtime.mode == Mode::kRecord) {
    const off_t position = lseek(STDIN_FILENO, 0, SEEK_CUR);
    contents = record_opened(request, STDIN_FILENO, path_of_descriptor(STDIN_FILENO), O_RDONLY, position);
    is_merged = path_of_descriptor(STDOUT_FILENO) == path_of_descriptor(STDERR_FILENO);
    if (is_merged) record_input(merging, 0);
  } else if (answer) {
    contents = static_cast<Contents>(answer->result);
    const OpenedFile file = opened_file_in(*answer);
    // A pipe without a writer is at its end at once, and as unable to seek as the pipe or terminal that it stands for.
    Fd stand_in = contents == Contents::kStored
                      ? Fd(open(stand_in_for_stored(file.stored_id, O_RDONLY).value_or("").c_str(), O_RDONLY))
                  : file.position >= 0 ? Fd(open("/dev/null", O_RDONLY))
                                       : make_pipe().read_end;
    // An edited script may call pdb, whose reads have no record and so reach the user.
    if (contents == Contents::kStored || !runs_edited_script()) {
      dup2(stand_in.get(), STDIN_FILENO);
      if (stand_in.get() == STDIN_FILENO) stand_in.release();
      lseek(STDIN_FILENO, file.position, SEEK_SET);
    }
  }
  start_watching_writes();
  // A wrapper's 2>&1 has put both into the output that a replay is compared with.
  if (is_merged && runtime.mode == Mode::kReplay) dup2(STDOUT_FILENO, STDERR_FILENO);
  track_descriptor(STDIN_FILENO, "standard input", reads_of(contents));
  track_descriptor(STDOUT_FILENO, "standard output", Reads::kLive, format::kStandardOutput);
  track_descriptor(STDERR_FILENO, "standard error", Reads::kLive,
                   is_merged ? format::kStandardOutput : format::kStandardError);
  watch_stream(stdin);
}

}  // namespace mpirr::journal
