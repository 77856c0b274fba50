#include "journal/core/file_keeper.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "base/fd.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"
#include "journal/core/recorder.h"
#include "journal/core/replayer.h"

namespace mpirr::journal {
namespace {

using format::StoredFile;

constexpr uint64_t kLargestWaitingFile = 1 << 20;
constexpr uint64_t kMostWaitingBytes = 8 << 20;
// A kept file also serves the reads that the journal does not see, so these err on its side.
constexpr uint64_t kLargestAlwaysKeptFile = 32 << 10;
constexpr int kVersionsAlwaysKept = 4;
constexpr size_t kMostRememberedVersions = 4096;
// A rerun writes the job's own files again, so a journal without data need not keep them. But it cannot tell a peer's
// file from one that somebody else has changed meanwhile, so it keeps the smallest of those, and the first.
constexpr uint64_t kLargestFreshFileAlwaysKept = 4 << 10;
constexpr uint64_t kLargestOwnFileWithoutData = 32 << 10;
constexpr uint64_t kFreshFileAllowance = 4 << 20;
constexpr uint64_t kReadAllowance = 1 << 20;

uint64_t key_of_name(const std::string& path) { return format::checksum(format::text_bytes(path), 0); }
uint64_t key_of_inode(const struct stat& status) {
  return format::checksum(format::bytes_of(status.st_ino), status.st_dev);
}

bool is_unchanged(const StoredFile& file) {
  struct stat status {};
  return stat(file.path.c_str(), &status) == 0 && std::cmp_equal(status.st_size, file.size) &&
         format::unix_ns(status.st_mtim) == file.modified_ns;
}

}  // namespace

uint32_t tag_of(std::string_view path) {
  return static_cast<uint32_t>(format::checksum(format::text_bytes(path), 0)) | 1;
}

FileKeeper::FileKeeper(Recorder& recorder, const std::string& rank_directory)
    : recorder_(recorder), store_(rank_directory) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  start_ns_ = format::unix_ns(now);
  if (struct stat status{}; stat(rank_directory.c_str(), &status) == 0) recording_device_ = status.st_dev;
  if (runtime.replayer == nullptr) return;
  for (const StoredFile& file : runtime.replayer->journal().stored_files()) last_id_ = std::max(last_id_, file.id);
}

uint64_t FileKeeper::keep(int descriptor, const std::string& path, const struct stat& status, Need need,
                          Kept if_large) {
  const std::lock_guard lock(mutex_);
  const auto size = static_cast<uint64_t>(status.st_size);
  const bool is_large = size > format::kLargestStoredFile;
  const std::string version = format::file_version(status);
  const std::string key = is_large ? fmt::format("{} {}", version, static_cast<int>(if_large)) : version;
  if (const auto known = ids_.find(key); known != ids_.end()) {
    if (need == Need::kRead) settle_need(tag_of(path), need);
    return known->second;
  }
  if (ids_.size() == kMostRememberedVersions) ids_.clear();

  // O_DIRECT refuses reads that are not aligned. Opening the file again instead would cost the program its locks on it.
  const int flags = fcntl(descriptor, F_GETFL);
  if ((flags & O_DIRECT) != 0) fcntl(descriptor, F_SETFL, flags & ~O_DIRECT);
  const StoredFile file{.id = ++last_id_,
                        .path = path,
                        .size = size,
                        .kept = is_large ? if_large : Kept::kChecksum,
                        .need = is_fresh(status) ? Need::kFresh : need,
                        .modified_ns = format::unix_ns(status.st_mtim),
                        .version = format::is_settled(status) ? version : ""};
  if (format::is_settled(status)) ids_[key] = file.id;
  if (storing_) {
    store(file, descriptor, file.need != Need::kFresh || admits_fresh(size, is_own(path, status)));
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
    recorder_.write([&](format::JournalWriter& writer) { fits = writer.charge_data(contents.size()); });
    if (!fits) return 0;
    try {
      store_.add(hash, contents);
    } catch (const Error&) {
      return 0;
    }
  }
  const StoredFile file{++last_id_, std::string(name), contents.size(), hash, StoredFile::Kept::kContents};
  append(file);
  return file.id;
}

void FileKeeper::adopt(const StoredFile& file, const std::string& source, bool differs) {
  const std::lock_guard lock(mutex_);
  if (!adopted_.insert(file.id).second) return;
  storing_ ? store_adopted({file, source, differs}) : waiting_adoptions_.push_back({file, source, differs});
}

bool FileKeeper::is_fresh(const struct stat& status) const { return format::unix_ns(status.st_ctim) > start_ns_; }

bool FileKeeper::is_local(const std::string& path) const {
  constexpr int64_t kZfsMagic = 0x2fc12fc1;
  constexpr std::array<int64_t, 7> kLocal = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,    kZfsMagic,
                                             TMPFS_MAGIC,      RAMFS_MAGIC,     OVERLAYFS_SUPER_MAGIC};
  const std::string directory = path.substr(0, path.rfind('/') + 1);
  struct stat status {};
  struct statfs system {};
  // In this order, since statfs asks every server of a parallel file system.
  return stat(directory.c_str(), &status) == 0 && status.st_dev != recording_device_ &&
         statfs(directory.c_str(), &system) == 0 && std::ranges::count(kLocal, system.f_type) != 0;
}

void FileKeeper::note_written(const std::string& path, const struct stat* status) {
  const auto note = [&](uint64_t key) { written_[key % written_.size()] = key; };
  note(key_of_name(path));
  if (status != nullptr) note(key_of_inode(*status));
}

bool FileKeeper::is_own(const std::string& path, const struct stat& status) const {
  return is_fresh(status) && (is_among_written(key_of_name(path)) || is_among_written(key_of_inode(status)));
}

bool FileKeeper::admits_fresh(uint64_t size, bool is_own) {
  if (recorder_.keeps_data() || size <= kLargestFreshFileAlwaysKept) return true;
  if ((is_own && size > kLargestOwnFileWithoutData) || fresh_bytes_ + size > kFreshFileAllowance) return false;
  fresh_bytes_ += size;
  return true;
}

bool FileKeeper::admits_read(uint64_t size) {
  return recorder_.keeps_data() || (read_bytes_ += size) <= kReadAllowance;
}

void FileKeeper::note_need(uint32_t file, Need need) {
  const std::lock_guard lock(mutex_);
  settle_need(file, need);
}

void FileKeeper::settle_need(uint32_t tag, Need need) {
  const auto settle = [&](StoredFile& file) {
    if (file.need != Need::kUnknown || (need == Need::kRead && !is_unchanged(file))) return false;
    file.need = need;
    return true;
  };
  for (Waiting& waiting : waiting_) {
    if (tag_of(waiting.file.path) == tag) settle(waiting.file);
  }
  for (auto [each, end] = unstored_.equal_range(tag); each != end; ++each) {
    if (settle(each->second)) append(each->second);
  }
}

void FileKeeper::rescue(const std::string& path) {
  const std::lock_guard lock(mutex_);
  for (auto [each, end] = unstored_.equal_range(tag_of(path)); each != end; ++each) {
    const StoredFile& file = each->second;
    if (file.need == Need::kRead && file.size > format::kLargestStoredFile && is_unchanged(file)) link(file, file.path);
  }
  unstored_.erase(tag_of(path));
}

bool FileKeeper::is_worth_keeping(const std::string& path, const struct stat& status) {
  const auto size = static_cast<uint64_t>(status.st_size);
  if (size <= kLargestAlwaysKeptFile) return true;
  const std::lock_guard lock(mutex_);
  if (histories_.size() > kMostRememberedVersions) histories_.clear();
  History& history = histories_[tag_of(path)];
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
  for (const Adoption& adoption : std::exchange(waiting_adoptions_, {})) store_adopted(adoption);
}

void FileKeeper::append(const StoredFile& file) {
  recorder_.write([&](format::JournalWriter& writer) { writer.append(file); });
}

bool FileKeeper::charge(uint64_t bytes) {
  bool fits = false;
  recorder_.write([&](format::JournalWriter& writer) { fits = writer.charge(bytes); });
  return fits;
}

// A link holds on to room that would have become free.
bool FileKeeper::link(const StoredFile& file, const std::string& source) {
  struct stat status {};
  return store_.holds(file.hash) || (stat(source.c_str(), &status) == 0 && status.st_dev == recording_device_ &&
                                     charge(file.size) && store_.add_link(file.hash, source));
}

// A file that cannot be stored falls back to its checksum, and one that cannot be read to nothing.
void FileKeeper::store(StoredFile file, int descriptor, bool with_contents) {
  try {
    const bool is_sampled = std::exchange(file.kept, Kept::kNothing) == Kept::kSamples;
    file.hash = is_sampled ? format::hash_samples(descriptor, file.size) : store_.hash(descriptor, file.size);
    file.kept = is_sampled ? Kept::kSamples : Kept::kChecksum;
    bool fits = with_contents && file.size <= format::kLargestStoredFile;
    if (fits && !store_.holds(file.hash)) {
      fits = charge(file.size);
      if (fits) store_.add(file.hash, descriptor, file.size);
    }
    if (fits) file.kept = Kept::kContents;
  } catch (const Error& error) {
    notify(file.hash.empty() ? fmt::format("a replay will stop at the opening of {}: {}", file.path, error.what())
                             : fmt::format("a replay will need {} as it is now, since it was not stored: {}", file.path,
                                           error.what()));
  }
  append(file);
  if (file.kept == Kept::kContents || file.need == Need::kFresh || file.id == format::kExecutableFileId) return;
  unstored_.emplace(tag_of(file.path), file);
  has_unstored_ = true;
}

// A stored file never changes, but a file of the scratch view may, so a small one of those is copied.
void FileKeeper::store_adopted(const Adoption& adoption) {
  StoredFile file = adoption.file;
  const std::string& source = adoption.source;
  const bool is_large = file.size > format::kLargestStoredFile;
  const bool is_wanted = file.need != Need::kFresh || recorder_.keeps_data();
  if (file.kept == Kept::kContents && link(file, source)) return append(file);
  const Fd contents(!is_large || adoption.differs ? open(source.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  if (contents) {
    file.size = static_cast<uint64_t>(lseek(contents.get(), 0, SEEK_END));
    file.version.clear();
    if (file.size <= format::kLargestStoredFile) return store(file, contents.get(), is_wanted);
    if (file.kept == Kept::kChecksum) file.hash = read_or_stop([&] { return store_.hash(contents.get(), file.size); });
  }
  if (is_wanted && source != file.path) link(file, source);
  append(file);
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
    append({.id = waiting.file.id, .path = waiting.file.path, .size = waiting.file.size});
  }
}

}  // namespace mpirr::journal
