#include "journal/inputs/mpi_files.h"

#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "format/journal_encoding.h"
#include "journal/core/recorder.h"
#include "journal/core/stop.h"
#include "journal/inputs/peers.h"
#include "journal/inputs/stand_ins.h"
#include "journal/recorded_files.h"

namespace mpirr::journal {
namespace {

// The result of the input. Its data is an OpenedFile, with no stored id if the rank itself has written the file.
enum class Finding : uint8_t { kNoFile = 0, kRegularFile = 1, kOther = 2 };

struct MetFile {
  Finding finding = Finding::kOther;  // Also without a record.
  OpenedFile opened;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local MetFile last_met;

// ROMIO takes a prefix for the kind of file system, which need not be that of the view.
std::string path_of_mpi_file(std::string_view name) {
  constexpr std::array<std::string_view, 12> kPrefixes = {
      "ufs:",    "nfs:",  "xfs:", "pvfs2:",   "gpfs:",   "panfs:",
      "lustre:", "daos:", "ime:", "quobyte:", "testfs:", "bglockless:"};
  const auto* prefix = std::ranges::find_if(kPrefixes, [&](std::string_view each) {
    return name.size() > each.size() && strncasecmp(name.data(), each.data(), each.size()) == 0;
  });
  return absolute_path(AT_FDCWD, name.substr(prefix != kPrefixes.end() ? prefix->size() : 0));
}

MetFile look_at(const MpiFile& file) {
  FileKeeper& files = runtime.recorder->files();
  const std::string path = path_of_mpi_file(file.name);
  MetFile met{.opened = {.is_local = file.leads && files.is_local(path)}};
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) met.finding = Finding::kNoFile;
  if (!S_ISREG(status.st_mode)) return met;
  met.finding = Finding::kRegularFile;
  met.opened.size = static_cast<uint64_t>(status.st_size);
  met.opened.is_fresh = files.is_fresh(status);
  // Any rank may be the only one to read a large input, and so to know that it is one.
  const bool is_wanted = file.leads || (met.opened.size > format::kLargestStoredFile && met.opened.is_fresh == 0);
  if (!is_wanted || met.opened.size == 0 || files.is_own(path, status)) return met;
  if (const Fd contents(open(path.c_str(), O_RDONLY | O_CLOEXEC)); contents) {
    const auto need = file.writes ? FileKeeper::Need::kUnknown : FileKeeper::Need::kRead;
    met.opened.stored_id = files.keep(contents.get(), path, status, need, FileKeeper::Kept::kSamples);
  }
  return met;
}

// For a file whose old contents the recording has, or knows.
std::string restore_mpi_file(const MpiFile& file, const OpenedFile& opened, const std::string& path) {
  const format::StoredFile& stored = stored_file_of(opened);
  const Settings& settings = runtime.replay->settings;
  const bool is_emptied = stored.need == FileKeeper::Need::kEmptied;
  const auto source = is_emptied ? std::nullopt : find_contents(stored);
  pass_on(stored, source.value_or(""));
  const bool is_written =
      opened.is_fresh != 0 && await_size(path, opened.size, source ? Patience::kBrief : Patience::kLong);
  const bool is_changed = file.writes || file.is_deleted_on_close;
  if (!is_changed && stored.kept != FileKeeper::Kept::kContents) {
    if (source && !is_written) return *source;
    if (!view::has_double(path)) stop_at_lost_file(stored);
  }
  if (!source && !is_emptied && file.reads && !view::has_double(path) && is_news("lost " + path)) {
    warn_replay(fmt::format("{} is no longer as the job found it, so the job overwrites it as it is now", path));
  }
  // Even a reader gets the double, which others may write to while it is open.
  std::string place = view::seed(path, opened.layer(), source.value_or(view::for_reading(path)),
                                 is_emptied ? 0 : opened.size, opened.size);
  const bool wants_recorded =
      source && !is_changed && !settings.is_rebuilt && stored.kept == FileKeeper::Kept::kContents;
  return wants_recorded && !is_recorded_file(place, stored, settings.job_scratch) ? *source : place;
}

std::string find_mpi_file(const MpiFile& file, const std::string& path) {
  const OpenedFile& opened = last_met.opened;
  switch (last_met.finding) {
    case Finding::kNoFile: return file.creates ? view::seed(path, opened.layer(), "", 0, 0) : view::double_of(path);
    case Finding::kRegularFile:
      if (opened.stored_id != 0) return restore_mpi_file(file, opened, path);
      if (opened.is_fresh != 0 && opened.size > 0) await_size(path, opened.size, Patience::kBrief);
      return view::seed(path, opened.layer(), view::for_reading(path), opened.size, opened.size);
    case Finding::kOther: break;
  }
  const int flags = (file.writes || file.is_deleted_on_close ? O_RDWR : O_RDONLY) | (file.creates ? O_CREAT : 0);
  const std::string place = stand_in_without_record(path, flags);
  if (file.creates && place == view::double_of(path)) return view::seed(path, view::Layer::kJob, "", 0, 0);
  return place.empty() ? view::double_of(path) : place;
}

}  // namespace

void meet_mpi_file(const MpiFile& file) {
  const Mode mode = input_mode();
  if (mode < Mode::kRecord) return;
  last_met = {};
  if (file.name == nullptr || (!file.leads && !(file.reads && file.writes))) return;
  const InputRequest request{InputKind::kOpen, "MPI_File_open", file.name, 0, true, !file.leads};
  if (mode == Mode::kReplay) {
    const ErrnoKeeper keeper;
    if (const auto answer = serve_input(request))
      last_met = {static_cast<Finding>(answer->result), opened_file_in(*answer)};
    return;
  }
  const Unnoticed unnoticed;
  last_met = look_at(file);
  if (file.leads) record_input(request, static_cast<int64_t>(last_met.finding), format::bytes_of(last_met.opened));
}

// A link with a short name keeps the library's side files, as for the shared file pointer, out of the view and away
// from the user's files. OMPIO in Open MPI 4.1 also overruns a buffer with a name of over 240 bytes.
std::string stand_in_for_mpi_file(const MpiFile& file) {
  const Unnoticed unnoticed;
  const std::string path = path_of_mpi_file(file.name);
  std::string place = find_mpi_file(file, path);
  if (file.is_deleted_on_close && place == view::double_of(path)) {
    view::mark_removed(path);
    return place;
  }
  std::string link = shared_work_path(runtime.replay->settings.job_scratch, "open", place);
  if (symlink(place.c_str(), link.c_str()) != 0 && errno != EEXIST) {
    stop_replay(StopReason::kUnsupported, fmt::format("cannot create {}: {}", link, error_text(errno)));
  }
  return link;
}

uint32_t note_opened_mpi_file(const MpiFile& file) {
  if (runtime.mode != Mode::kRecord || !file.writes) return 0;
  const Unnoticed unnoticed;
  FileKeeper& files = runtime.recorder->files();
  const std::string path = path_of_mpi_file(file.name);
  struct stat status {};
  files.note_written(path, file.leads && stat(path.c_str(), &status) == 0 ? &status : nullptr);
  return files.lacks_inputs() ? tag_of(path) : 0;
}

void note_read_mpi_file(uint32_t tag) {
  const Unnoticed unnoticed;
  runtime.recorder->files().note_need(tag, FileKeeper::Need::kRead);
}

void note_emptied_mpi_file(uint32_t tag) {
  const Unnoticed unnoticed;
  runtime.recorder->files().note_need(tag, FileKeeper::Need::kEmptied);
}

void rescue_mpi_file(const char* name) {
  if (runtime.mode != Mode::kRecord || name == nullptr || !runtime.recorder->files().lacks_inputs()) return;
  const Unnoticed unnoticed;
  runtime.recorder->files().rescue(path_of_mpi_file(name));
}

bool remove_mpi_file(const char* name) {
  const Unnoticed unnoticed;
  return name != nullptr && view::remove(path_of_mpi_file(name)) == 0;
}

}  // namespace mpirr::journal
