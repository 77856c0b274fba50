#include "format/file_store.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::format {
namespace {

constexpr size_t kFileStep = 256 << 10;
// Below this, reading a file costs less than asking a parallel file system whether somebody else has.
constexpr uint64_t kSmallestSharedHash = 4 << 20;
constexpr size_t kHashLength = 32;
// Some file systems count whole seconds.
constexpr time_t kSettlingSeconds = 2;

// Growing a file past `ulimit -f` would raise SIGXFSZ in the program.
bool may_write_file_of(uint64_t size) { return size <= file_size_limit(); }

}  // namespace

std::string copy_file(int from, int to, uint64_t size) {
  RunningChecksum sum(0);
  std::string buffer(std::min<uint64_t>(size, kFileStep), '\0');
  for (uint64_t done = 0; done < size;) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(from, buffer.data(), std::min<uint64_t>(buffer.size(), size - done), static_cast<off_t>(done)));
    if (got < 0) throw system_error("cannot read it");
    if (got == 0) break;
    const std::string_view piece(buffer.data(), static_cast<size_t>(got));
    if (to >= 0 && !write_all(to, piece)) throw system_error("cannot copy it");
    sum.add(text_bytes(piece));
    done += piece.size();
  }
  return sum.wide_value();
}

std::string hash_file(int descriptor, uint64_t size) { return copy_file(descriptor, -1, size); }

std::string hash_samples(int descriptor, uint64_t size) {
  constexpr uint64_t kSamples = 16;
  const uint64_t length = std::min<uint64_t>(size, 64 << 10);
  RunningChecksum sum(0);
  for (uint64_t sample = 0; sample < kSamples; ++sample) {
    const uint64_t offset = sample + 1 < kSamples ? size / kSamples * sample : size - length;
    sum.add(text_bytes(read_at(descriptor, offset, length)));
  }
  return sum.wide_value();
}

std::string hash_contents(Bytes contents) {
  RunningChecksum sum(0);
  sum.add(contents);
  return sum.wide_value();
}

bool file_matches(const std::string& path, uint64_t size, std::string_view hash) {
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  return file && fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
         static_cast<uint64_t>(status.st_size) == size && hash_file(file.get(), size) == hash;
}

std::string file_version(const struct stat& status) {
  return fmt::format("{:x}-{:x}-{:x}-{:x}.{:x}", status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

bool is_settled(const struct stat& status) { return time(nullptr) - status.st_ctim.tv_sec > kSettlingSeconds; }

uint64_t unix_ns(const timespec& time) { return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec; }

Fd memory_file(std::string_view contents) {
  Fd file(memfd_create("mpirr", MFD_CLOEXEC));
  if (file && !(may_write_file_of(contents.size()) && write_all(file.get(), contents))) file.close();
  return file;
}

std::string stored_file_path(const std::string& rank_directory, std::string_view hash) {
  return fmt::format("{}/{}/{}", rank_directory, kRankFilesDirectoryName, hash);
}

FileStore::FileStore(std::string rank_directory)
    : rank_directory_(std::move(rank_directory)),
      job_store_(fmt::format("{}/../{}", rank_directory_, kJobStoreDirectoryName)) {}

std::string FileStore::hash(int descriptor, uint64_t size) {
  struct stat status {};
  if (size < kSmallestSharedHash || fstat(descriptor, &status) != 0 || !is_settled(status)) {
    return hash_file(descriptor, size);
  }
  const std::string memo = fmt::format("{}/hash-of-{}", job_store_, file_version(status));
  const Fd earlier(open(memo.c_str(), O_RDONLY | O_CLOEXEC));
  if (std::string known = read_at(earlier.get(), 0, kHashLength); known.size() == kHashLength) return known;

  std::string found = hash_file(descriptor, size);
  mkdir(job_store_.c_str(), S_IRWXU);
  const Fd note(open(memo.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
  if (note && may_write_file_of(found.size())) write_all(note.get(), found);
  return found;
}

bool FileStore::holds(std::string_view hash) const {
  return access(stored_file_path(rank_directory_, hash).c_str(), F_OK) == 0;
}

void FileStore::add(std::string_view hash, int descriptor, uint64_t size) {
  link_or_write(hash, size, [&](int copy) {
    if (copy_file(descriptor, copy, size) != hash) throw Error("it changed while it was copied");
  });
}

void FileStore::add(std::string_view hash, Bytes contents) {
  link_or_write(hash, contents.size(), [&](int copy) {
    if (!write_all(copy, as_text(contents))) throw system_error("cannot write it");
  });
}

bool FileStore::add_link(std::string_view hash, const std::string& path) {
  const std::string own = stored_file_path(rank_directory_, hash);
  mkdir(stored_file_path(rank_directory_, "").c_str(), S_IRWXU);
  if (linkat(AT_FDCWD, path.c_str(), AT_FDCWD, own.c_str(), AT_SYMLINK_FOLLOW) != 0) return false;
  mkdir(job_store_.c_str(), S_IRWXU);
  std::ignore = link(own.c_str(), fmt::format("{}/{}", job_store_, hash).c_str());
  return true;
}

void FileStore::link_or_write(std::string_view hash, uint64_t size, const std::function<void(int)>& write) {
  const std::string own = stored_file_path(rank_directory_, hash);
  const std::string shared = fmt::format("{}/{}", job_store_, hash);
  mkdir(stored_file_path(rank_directory_, "").c_str(), S_IRWXU);
  if (link(shared.c_str(), own.c_str()) == 0) return;

  if (!may_write_file_of(size)) throw Error("it is beyond the file size limit (ulimit -f)");
  const std::string draft = own + ".new";
  try {
    const Fd copy(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR));
    if (!copy) throw system_error("cannot create {}", draft);
    write(copy.get());
  } catch (const Error&) {
    unlink(draft.c_str());
    throw;
  }
  mkdir(job_store_.c_str(), S_IRWXU);
  // On a file system without hard links, or with too many to this file, the rank keeps its own copy.
  const bool lost_race = link(draft.c_str(), shared.c_str()) != 0 && errno == EEXIST;
  if (lost_race && link(shared.c_str(), own.c_str()) == 0) {
    unlink(draft.c_str());
  } else if (rename(draft.c_str(), own.c_str()) != 0) {
    throw system_error("cannot create {}", own);
  }
}

}  // namespace mpirr::format
