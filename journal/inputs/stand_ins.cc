#include "journal/inputs/stand_ins.h"

#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <mutex>

#include "base/error.h"
#include "format/file_store.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"
#include "journal/inputs/descriptors.h"
#include "journal/inputs/peers.h"
#include "journal/recorded_files.h"

namespace mpirr::journal {
namespace {

bool has_contents(const std::string& path, const format::StoredFile& file) {
  return is_recorded_file(path, file, runtime.replay->settings.job_scratch);
}

std::string version_of_double(const std::string& path) {
  struct stat status {};
  stat(view::double_of(path).c_str(), &status);
  return format::file_version(status);
}

// Reads come from the journal, so the old bytes matter only to --keep-files.
uint64_t bytes_worth_copying(uint64_t size) { return size <= format::kLargestStoredFile ? size : 0; }

void warn_if_written_otherwise(const format::StoredFile& file) {
  if (runtime.replay->settings.exact || !is_news("own " + file.path)) return;
  warn_replay(fmt::format("the program reads {} as it was recorded, not as it has just written it", file.path));
}

// A replay alone.

std::string own_followed(const std::string& path, uint64_t size, int flags) {
  std::string place = view::for_writing(path, bytes_worth_copying(size));
  const Fd file(open(place.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  const auto found = static_cast<uint64_t>(lseek(file.get(), 0, SEEK_END));
  if (found < size || (found > size && runtime.replay->settings.exact)) {
    std::ignore = ftruncate(file.get(), static_cast<off_t>(size));
  }
  const std::array<timespec, 2> unwritten = {{{kUnwrittenTime, 0}, {kUnwrittenTime, 0}}};
  if (found == 0 && !opens_for_writing(flags)) futimens(file.get(), unwritten.data());
  return place;
}

StandIn own_stored(const format::StoredFile& file, const std::string& path, int flags) {
  // What the program wrote itself stays one file, so that its other descriptors see the same.
  if (std::string own = view::for_reading(file.path); view::program_path(own) != own) {
    if (has_contents(own, file)) return {own};
    warn_if_written_otherwise(file);
  }
  const auto source = find_contents(file);
  if (source) return {opens_for_writing(flags) ? view::replace(file.path, *source) : *source};
  if (!opens_for_writing(flags)) stop_at_lost_file(file);
  // Fortran opens its outputs for reading too, and each run overwrites those of the last.
  return {.path = own_followed(path, file.size, flags), .is_lost = true};
}

// A rerun, which never cuts or replaces a double to match the recording: peers may have written to it already.

std::string shared_followed(const OpenedFile& opened, const std::string& path, int flags) {
  if (!opens_for_writing(flags))
    return view::has_double(path) ? view::double_of(path) : view::private_copy(path, "", opened.size);
  if (opened.is_fresh != 0 && opened.size > 0) await_size(path, opened.size, Patience::kBrief);
  return view::seed(path, opened.layer(), view::for_reading(path), bytes_worth_copying(opened.size), opened.size);
}

// For a file that the job wrote, and of which the recording has only a checksum.
std::string await_written(const format::StoredFile& file, const std::string& path) {
  const bool is_rebuilt = runtime.replay->settings.is_rebuilt;
  const auto found = [&](const std::string& source, bool differs = false) {
    pass_on(file, source, differs);
    return source;
  };
  const auto is_whole = [&] { return has_contents(view::double_of(path), file); };
  std::string version = version_of_double(path);
  if (is_whole()) return found(view::double_of(path));
  // The first run may have left it behind.
  const auto left = find_contents(file);
  if (left && !is_rebuilt) return found(*left);
  await_size(path, file.size, left ? Patience::kBrief : Patience::kLong);
  if (!view::has_double(path) && left) return found(*left);
  if (!view::has_double(path)) stop_at_lost_file(file);
  const auto has_changed = [&] { return version_of_double(path) != version; };
  while (!is_rebuilt && await_peers(path, Patience::kBrief, has_changed)) {
    version = version_of_double(path);
    if (is_whole()) return found(view::double_of(path));
  }
  if (!is_rebuilt) note_other_contents(path);
  return found(view::double_of(path), true);
}

// The recording's copy is out of the reach of a peer that is ahead.
std::string shared_for_reading(const format::StoredFile& file, const OpenedFile& opened, const std::string& path) {
  if (file.kept != format::StoredFile::Kept::kContents && opened.is_fresh != 0) return await_written(file, path);
  if (runtime.replay->settings.is_rebuilt && view::has_double(path) && !has_contents(view::double_of(path), file))
    warn_if_written_otherwise(file);
  std::optional<std::string> source = find_contents(file);
  if (!source && has_contents(view::double_of(path), file)) source = view::double_of(path);
  if (!source) stop_at_lost_file(file);
  pass_on(file, *source);
  return *source;
}

StandIn shared_stored(const format::StoredFile& file, const OpenedFile& opened, const std::string& path, int flags) {
  if (!opens_for_writing(flags)) return {shared_for_reading(file, opened, path)};
  const bool is_stored = file.kept == format::StoredFile::Kept::kContents;
  // Peers were writing it as its checksum was taken, so that says nothing.
  if (opened.is_fresh != 0 && await_size(path, file.size, is_stored ? Patience::kBrief : Patience::kLong) &&
      !is_stored) {
    pass_on(file, view::double_of(path));
    return {view::double_of(path)};
  }
  const auto source = find_contents(file);
  pass_on(file, source.value_or(""));
  if (!source) return {.path = shared_followed(opened, path, flags), .is_lost = true};
  std::string place = view::seed(path, opened.layer(), *source, file.size, file.size);
  if (!is_stored || has_contents(place, file)) return {place};
  return {.path = view::private_copy(path, *source), .is_private = true};
}

}  // namespace

OpenedFile opened_file_in(const InputAnswer& answer) {
  OpenedFile file;
  answer.deliver(std::as_writable_bytes(std::span(&file, 1)));
  return file;
}

const format::StoredFile& stored_file_of(const OpenedFile& opened) {
  const format::StoredFile* file = runtime.replayer->stored_file(opened.stored_id);
  if (file == nullptr || file->kept == format::StoredFile::Kept::kNothing) {
    stop_replay(StopReason::kUnsupported,
                fmt::format("the recording lacks the contents of {}", file != nullptr ? file->path : "a file"));
  }
  return *file;
}

std::optional<std::string> find_contents(const format::StoredFile& file) {
  static constinit std::mutex mutex;
  static auto* const found = new std::map<std::string, std::string>;
  {
    const std::lock_guard lock(mutex);
    if (const auto known = found->find(file.hash); known != found->end()) return known->second;
  }
  const Settings& settings = runtime.replay->settings;
  auto source = find_recorded_file(file, settings.rank_directory, settings.job_scratch);
  if (!source && file.kept == format::StoredFile::Kept::kContents) stop_at_lost_file(file);
  const std::lock_guard lock(mutex);
  if (source && file.kept != format::StoredFile::Kept::kSamples) found->emplace(file.hash, *source);
  return source;
}

void pass_on(const format::StoredFile& file, const std::string& source, bool differs) {
  if (runtime.copies) runtime.recorder->files().adopt(file, source, differs);
}

StandIn stand_in_for(Contents contents, const OpenedFile& opened, const std::string& path, int flags) {
  switch (contents) {
    case Contents::kStored: {
      const format::StoredFile& file = stored_file_of(opened);
      return reruns() ? shared_stored(file, opened, path.empty() ? file.path : path, flags)
                      : own_stored(file, path, flags);
    }
    case Contents::kFollowed:
      return {reruns() ? shared_followed(opened, path, flags) : own_followed(path, opened.size, flags)};
    case Contents::kDirectory:
      if (access((view::for_reading(path) + "/.").c_str(), R_OK) == 0 && !view::for_reading(path).empty())
        return {view::for_reading(path)};
      view::make_directory(path);
      return {view::place_of(path)};
    case Contents::kLive: return {stand_in_without_record(path, flags)};
    default: return {"/dev/null"};
  }
}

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

// A file that the program can write must stay the one that its descriptor names.
Fd restore_mapped_file(int descriptor, uint64_t id) {
  const format::StoredFile* file = runtime.replayer->stored_file(id);
  if (file == nullptr || file->kept == format::StoredFile::Kept::kNothing) return {};
  const std::string own = fmt::format("/proc/self/fd/{}", descriptor);
  const bool is_same = has_contents(own, *file);
  const auto source = !is_same || runtime.copies ? find_contents(*file) : std::nullopt;
  pass_on(*file, source.value_or(own));
  // The peers of a rerun write there themselves.
  if (is_same || (reruns() && (is_writable(descriptor) || !source))) return {};
  if (!source) stop_at_lost_file(*file);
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

void note_other_contents(const std::string& path) {
  note_difference(fmt::format("{}, which the job wrote and now reads, differs from the recording", path));
}

void stop_at_lost_file(const format::StoredFile& file) {
  stop_replay(StopReason::kDamaged, describe_lost_file(file, runtime.replay->settings.rank_directory));
}

void stop_at_changed_file(const std::string& path) {
  stop_at_lost_file({.path = path, .kept = format::StoredFile::Kept::kChecksum});
}

}  // namespace mpirr::journal
