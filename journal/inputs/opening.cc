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
#include "journal/core/stop.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/edited_sources.h"
#include "journal/inputs/inputs.h"
#include "journal/inputs/peers.h"
#include "journal/inputs/scratch_view.h"
#include "journal/inputs/stand_ins.h"
#include "journal/inputs/writing.h"

namespace mpirr::journal {
namespace {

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
  return runtime.recorder->files().is_worth_keeping(path, status) ? Contents::kStored : Contents::kFollowed;
}

Contents record_opened(const InputRequest& request, int descriptor, const std::string& path, int flags,
                       off_t position = 0) {
  struct stat status {};
  fstat(descriptor, &status);
  const Contents contents = classify_contents(path, flags, status);
  OpenedFile file{.size = static_cast<uint64_t>(status.st_size), .position = position};
  FileKeeper& files = runtime.recorder->files();
  const bool writes = (flags & O_ACCMODE) != O_RDONLY;
  if (contents == Contents::kStored)
    file.stored_id =
        files.keep(descriptor, path, status, writes ? FileKeeper::Need::kUnknown : FileKeeper::Need::kRead);
  if (contents == Contents::kFollowed && writes) files.note_written(path, &status);
  if (contents == Contents::kStored || contents == Contents::kFollowed) {
    file.is_fresh = files.is_fresh(status);
    file.is_local = writes && files.is_local(path);
  }
  record_input(request, static_cast<int64_t>(contents), format::bytes_of(file));
  return contents;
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
  if (answer) follow_opening(directory, path, flags, answer->error);
  if (answer && answer->deliver() == -1) return -1;

  std::optional<StandIn> stand_in;
  const int asked_flags = flags;
  if (is_viewed && *path != '\0') {
    const Unnoticed unnoticed;
    const std::string whole_path = absolute_path(directory, path);
    stand_in = answer ? stand_in_for(static_cast<Contents>(answer->result), opened_file_in(*answer), whole_path, flags)
                      : StandIn{stand_in_without_record(whole_path, flags)};
    if (answer) flags &= ~(O_EXCL | O_NOFOLLOW | O_DIRECT | O_NOATIME);
  }
  const int descriptor = open(stand_in ? stand_in->path.c_str() : path, flags);
  if (mode < Mode::kRecord) return descriptor;
  const bool is_recorded = !answer && writes_journal();
  if (is_recorded && descriptor < 0) return static_cast<int>(record_input(request, -1));

  const Unnoticed unnoticed;
  const std::string whole_path = absolute_path(directory, path);
  if (answer && stand_in && descriptor < 0) {
    stop_replay(StopReason::kUnsupported, fmt::format("cannot open {} in place of {}: {}", stand_in->path, path,
                                                      error_text(unnoticed.keeper.value())));
  }
  Contents contents = answer && stand_in ? static_cast<Contents>(answer->result) : Contents::kLive;
  if (is_recorded) contents = record_opened(request, descriptor, whole_path, asked_flags);
  track_file(descriptor, request.subject, whole_path,
             {.reads = stand_in && stand_in->is_lost ? Reads::kLost : reads_of(contents),
              .writes = (flags & O_ACCMODE) != O_RDONLY,
              .is_recorded = is_recorded,
              .is_private = stand_in && stand_in->is_private,
              .is_regular = contents == Contents::kStored || contents == Contents::kFollowed});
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
  if (writes_journal() && fstat(descriptor, &status) == 0 && is_worth_storing_mapped(status)) {
    const OpenedFile file{.stored_id =
                              runtime.recorder->files().keep(descriptor, path_of_descriptor(descriptor), status)};
    record_input(request, static_cast<int64_t>(Contents::kStored), format::bytes_of(file));
  }
  return {};
}

void take_standard_input() {
  const InputRequest request{InputKind::kOpen, "open", "standard input"};
  const auto answer = input_mode() == Mode::kReplay ? serve_input(request) : std::nullopt;
  const InputRequest merging{.kind = InputKind::kMachine, .function = "2>&1", .is_optional = true};
  bool is_merged = answer && serve_input(merging) && (runtime.replay->settings.exact || runtime.copies);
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
                      ? Fd(open(stand_in_for(contents, file, "", O_RDONLY).path.c_str(), O_RDONLY))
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
