#include "journal/recorded_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "format/file_store.h"
#include "format/journal_encoding.h"

namespace mpirr::journal {
namespace {

using format::StoredFile;

constexpr uint64_t kSecondNs = 1'000'000'000;

bool has_name(const std::string& path) { return faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0; }

std::string hash_once(const Fd& file, const struct stat& status, const std::string& job_scratch) {
  // Below this, reading it costs less than asking a parallel file system whether somebody else has.
  constexpr uint64_t kSmallestShared = 4 << 20;
  const auto size = static_cast<uint64_t>(status.st_size);
  if (job_scratch.empty() || size < kSmallestShared) return format::hash_file(file.get(), size);
  // Unless it has settled, a change might keep its version.
  if (!format::is_settled(status)) return format::hash_file(file.get(), size);
  // Each host has its own number for a device of NFS.
  struct stat anywhere = status;
  anywhere.st_dev = 0;
  const std::string memo = shared_work_path(job_scratch, "hash", format::file_version(anywhere));
  make_once(job_scratch, memo, size, [&](int draft) {
    if (!write_all(draft, format::hash_file(file.get(), size))) throw system_error("cannot write {}", memo);
  });
  const std::string known = read_to_end(Fd(open(memo.c_str(), O_RDONLY | O_CLOEXEC)).get());
  return known.empty() ? format::hash_file(file.get(), size) : known;
}

// An archive or another file system may have kept only the seconds.
bool has_recorded_time(const struct stat& status, const StoredFile& file) {
  const uint64_t found = format::unix_ns(status.st_mtim);
  return found == file.modified_ns || found == file.modified_ns / kSecondNs * kSecondNs;
}

}  // namespace

bool is_recorded_file(const std::string& path, const StoredFile& file, const std::string& job_scratch) try {
  const Fd found(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (fstat(found.get(), &status) != 0 || !S_ISREG(status.st_mode) || !std::cmp_equal(status.st_size, file.size))
    return false;
  if (format::file_version(status) == file.version) return true;
  if (file.kept != StoredFile::Kept::kSamples) return hash_once(found, status, job_scratch) == file.hash;
  return has_recorded_time(status, file) && format::hash_samples(found.get(), file.size) == file.hash;
} catch (const Error&) {
  return false;
}

std::optional<std::string> find_recorded_file(const StoredFile& file, const std::string& rank_directory,
                                              const std::string& job_scratch) {
  // A pack also has the files that were too large to store, and any rank may have saved one that it removed.
  const std::string saved = fmt::format("{}/../{}/{}", rank_directory, format::kJobStoreDirectoryName, file.hash);
  for (const std::string& path : {format::stored_file_path(rank_directory, file.hash), saved, file.path}) {
    if (is_recorded_file(path, file, job_scratch)) return path;
    if (file.kept == StoredFile::Kept::kContents) break;
  }
  return std::nullopt;
}

std::string describe_lost_file(const StoredFile& file, const std::string& rank_directory) {
  const std::string name = printable(file.path);
  if (file.kept == StoredFile::Kept::kContents) {
    return fmt::format("{}, the recording's copy of {}, is missing, or damaged between offsets 0 and {}",
                       format::stored_file_path(rank_directory, file.hash), name, file.size);
  }
  const std::string_view fate = has_name(file.path) ? "has changed" : "has been removed";
  if (file.kept != StoredFile::Kept::kSamples) {
    return fmt::format("{} {} since it was recorded, and the recording has only its checksum; restore it", name, fate);
  }
  return fmt::format(
      "{} {} since it was recorded, and the recording has only samples of it; restore its {} bytes, and its time, as "
      "with `cp -p` or `touch -d @{}`",
      name, fate, file.size, file.modified_ns / kSecondNs);
}

std::string shared_work_path(const std::string& job_scratch, std::string_view kind, std::string_view name) {
  const std::string directory = job_scratch + "/work";
  mkdir(directory.c_str(), S_IRWXU);
  return fmt::format("{}/{}-{}", directory, kind, format::hash_contents(format::text_bytes(name)));
}

void make_once(const std::string& job_scratch, const std::string& path, uint64_t work,
               const std::function<void(int)>& write) {
  using namespace std::chrono;
  // Whoever takes longer is presumed dead, as a child of a rank may be.
  constexpr uint64_t kLeastBytesPerSecond = 10 << 20;
  auto limit = steady_clock::now() + seconds(30 + work / kLeastBytesPerSecond);
  std::string name = shared_work_path(job_scratch, "draft", path);
  for (milliseconds pause = 1ms; !has_name(path); pause = std::min(2 * pause, 500ms)) {
    Fd draft(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!draft) {
      if (errno != EEXIST) throw system_error("cannot create {}", name);
      if (steady_clock::now() > limit) {
        name += '+';
        limit += seconds(30 + work / kLeastBytesPerSecond);
      }
      std::this_thread::sleep_for(pause);
      continue;
    }
    try {
      const bool is_needed = !has_name(path);
      if (is_needed) write(draft.get());
      draft.close();
      // Some file systems have no hard links.
      if (is_needed && link(name.c_str(), path.c_str()) != 0 && errno != EEXIST) {
        if (rename(name.c_str(), path.c_str()) == 0) return;
        throw system_error("cannot create {}", path);
      }
    } catch (const Error&) {
      unlink(name.c_str());
      throw;
    }
    unlink(name.c_str());
    return;
  }
}

}  // namespace mpirr::journal
