#include "journal/core/file_keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "journal/core/recorder.h"

namespace mpirr::journal {
namespace {

using format::StoredFile;

constexpr uint64_t kLargestWaitingFile = 1 << 20;
constexpr uint64_t kMostWaitingBytes = 8 << 20;
// A kept file also serves the reads that the journal does not see, so these err on its side.
constexpr uint64_t kLargestAlwaysKeptFile = 32 << 10;
constexpr int kVersionsAlwaysKept = 4;
constexpr size_t kMostRememberedVersions = 4096;

}  // namespace

uint64_t FileKeeper::keep(int descriptor, const std::string& path, const struct stat& status) {
  const std::lock_guard lock(mutex_);
  const std::string version = format::file_version(status);
  if (const auto known = ids_.find(version); known != ids_.end()) return known->second;
  if (ids_.size() == kMostRememberedVersions) ids_.clear();

  // O_DIRECT refuses reads that are not aligned. Opening the file again instead would cost the program its locks on it.
  const int flags = fcntl(descriptor, F_GETFL);
  if ((flags & O_DIRECT) != 0) fcntl(descriptor, F_SETFL, flags & ~O_DIRECT);
  const StoredFile file{.id = ++last_id_, .path = path, .size = static_cast<uint64_t>(status.st_size)};
  if (format::is_settled(status)) ids_[version] = file.id;
  if (storing_) {
    store(file, descriptor, true);
  } else if (file.size <= kLargestWaitingFile && waiting_bytes_ + file.size <= kMostWaitingBytes) {
    waiting_.push_back({file, version, read_at(descriptor, 0, file.size)});
    waiting_bytes_ += file.size;
  } else {
    waiting_.push_back({file, version});
  }
  if ((flags & O_DIRECT) != 0) fcntl(descriptor, F_SETFL, flags);
  return file.id;
}

uint64_t FileKeeper::keep(std::string_view name, format::Bytes contents) {
  const std::string hash = format::hash_contents(contents);
  const std::lock_guard lock(mutex_);
  if (!store_.holds(hash)) {
    bool fits = false;
    recorder_.write([&](format::JournalWriter& writer) { fits = writer.charge(contents.size()); });
    if (!fits) return 0;
    try {
      store_.add(hash, contents);
    } catch (const Error&) {
      return 0;
    }
  }
  const StoredFile file{++last_id_, std::string(name), contents.size(), hash, StoredFile::Kept::kContents};
  recorder_.write([&](format::JournalWriter& writer) { writer.append(file); });
  return file.id;
}

bool FileKeeper::is_worth_keeping(uint32_t file, const struct stat& status) {
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size <= kLargestAlwaysKeptFile) return true;
  const std::lock_guard lock(mutex_);
  History& history = histories_[file];
  std::string version = format::file_version(status);
  if (version == history.kept_version) return true;
  if (history.versions >= kVersionsAlwaysKept && history.read_since < size) return false;
  history = {.kept_version = std::move(version), .versions = history.versions + 1};
  return true;
}

void FileKeeper::count_journalled_read(uint32_t file, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto history = histories_.find(file); history != histories_.end()) history->second.read_since += bytes;
}

void FileKeeper::start_storing() {
  const std::lock_guard lock(mutex_);
  storing_ = true;
  const Fd executable(open("/proc/self/exe", O_RDONLY | O_CLOEXEC));
  const auto size = static_cast<uint64_t>(std::max<off_t>(lseek(executable.get(), 0, SEEK_END), 0));
  store({.id = format::kExecutableFileId, .path = executable_path(), .size = size}, executable.get(), false);
  for (const Waiting& waiting : std::exchange(waiting_, {})) store_waiting(waiting);
}

// A file that cannot be stored falls back to its checksum, and one that cannot be read to nothing.
void FileKeeper::store(StoredFile file, int descriptor, bool with_contents) {
  try {
    file.hash = store_.hash(descriptor, file.size);
    file.kept = StoredFile::Kept::kChecksum;
    bool fits = with_contents && file.size <= format::kLargestStoredFile;
    if (fits && !store_.holds(file.hash)) {
      recorder_.write([&](format::JournalWriter& writer) { fits = writer.charge(file.size); });
      if (fits) store_.add(file.hash, descriptor, file.size);
    }
    if (fits) file.kept = StoredFile::Kept::kContents;
  } catch (const Error& error) {
    notify(file.hash.empty() ? fmt::format("a replay will stop at the opening of {}: {}", file.path, error.what())
                             : fmt::format("a replay will need {} as it is now, since it was not stored: {}", file.path,
                                           error.what()));
  }
  recorder_.write([&](format::JournalWriter& writer) { writer.append(file); });
}

void FileKeeper::store_waiting(const Waiting& waiting) {
  Fd source;
  if (waiting.contents.size() == waiting.file.size) {
    source = format::memory_file(waiting.contents);
  } else {
    source = Fd(open(waiting.file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (fstat(source.get(), &status) != 0 || format::file_version(status) != waiting.version) source.close();
  }
  if (source) {
    store(waiting.file, source.get(), true);
  } else {
    notify(fmt::format("{} changed before MPI was initialised, so a replay stops at its opening", waiting.file.path));
    recorder_.write([&](format::JournalWriter& writer) { writer.append(waiting.file); });
  }
}

}  // namespace mpirr::journal
