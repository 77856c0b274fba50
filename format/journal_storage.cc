#include "format/journal_storage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"

namespace mpirr::format {
namespace {

// What a process may journal before it is known to be the rank. Untouched pages cost nothing.
constexpr size_t kMemoryCapacity = 16 << 20;

// Windows grow with the journal: rr copies each one into its trace, and most ranks of a test suite write little.
// Without rr they stay small, since a rank's peers wait while it moves one. All are multiples of every page size.
constexpr uint64_t kSmallestWindow = 64 << 10;
constexpr uint64_t kLargestWindow = 512 << 10;
constexpr uint64_t kLargestWindowUnderRr = 8 << 20;

// Out of the way of programs that count on getting the lowest free descriptor, yet below the usual limit of 1024.
constexpr int kLowestJournalDescriptor = 700;

[[noreturn]] void fail_to_write(int error) {
  if (error == ENOSPC) throw Error("the disk is full");
  if (error == EDQUOT) throw Error("the disk quota is used up");
  throw Error("it could not be written: {}", error_text(error));
}

}  // namespace

JournalStorage::JournalStorage()
    : window_end_(kMemoryCapacity),
      limit_(kMemoryCapacity),
      limit_reason_("the program took more than 16 MiB of inputs before it initialised MPI") {
  void* memory =
      mmap(nullptr, kMemoryCapacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fail_to_write(errno);
  memory_ = static_cast<std::byte*>(memory);
  madvise(memory_, kMemoryCapacity, MADV_NOHUGEPAGE);  // Or every wrapper script would clear 2 MiB for a few bytes.
}

JournalStorage::~JournalStorage() {
  munmap(memory_, kMemoryCapacity);
  if (descriptor_ >= 0) close(descriptor_);
}

void JournalStorage::create_file(const std::string& path, uint64_t size_limit, bool avoids_syscalls) {
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) throw system_error("cannot create {}", path);
  path_ = path;
  avoids_syscalls_ = avoids_syscalls;
  adopt(descriptor);
  disk_ = DiskShare(descriptor_);

  limit_ = size_limit;
  limit_reason_ = fmt::format("it reached the size limit of {} bytes (--max-size)", size_limit);
  // Growing past this limit would raise SIGXFSZ in the program.
  rlimit file_size{};
  if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < limit_) {
    limit_ = file_size.rlim_cur;
    limit_reason_ = "it reached the file size limit (ulimit -f)";
  }

  const uint64_t end = header().end;
  const auto magic = std::exchange(header().magic, {});
  try {
    if (file_size.rlim_cur < end) fail_on_limit();
    write_to_file(kFirstRecordOffset, {window(), end - kFirstRecordOffset});
    if (ftruncate(descriptor_, static_cast<off_t>(end)) != 0) fail_to_write(errno);
    write_to_file(0, {memory_, sizeof(JournalHeader) + header().slots_used * sizeof(CallSlot)});
    map_file(memory_, 0, kFirstRecordOffset);
  } catch (const Error& error) {
    unlink(path.c_str());
    throw Error("cannot start {}: {}", path, error.what());
  }
  header().magic = magic;  // Last, since it tells readers that the journal has begun.
  madvise(window(), kMemoryCapacity - kFirstRecordOffset, MADV_DONTNEED);
  window_begin_ = window_end_ = 0;
  reserved_end_ = end;
}

void JournalStorage::add_slot() {
  if (descriptor_ >= 0) {
    const CallSlot empty{};
    write_to_file(sizeof(JournalHeader) + header().slots_used * sizeof empty, std::as_bytes(std::span(&empty, 1)));
  }
  ++header().slots_used;
}

void JournalStorage::write(uint64_t offset, Bytes bytes) {
  while (avoids_syscalls_ && !bytes.empty()) {
    const Bytes step = bytes.first(std::min(bytes.size(), kMaxMappedWrite));
    std::memcpy(room(offset, step.size()), step.data(), step.size());
    offset += step.size();
    bytes = bytes.subspan(step.size());
  }
  if (bytes.empty()) return;
  std::byte* address = mapped(offset, bytes.size());
  if (address != nullptr && (descriptor_ < 0 || bytes.size() <= kMaxMappedWrite)) {
    std::memcpy(address, bytes.data(), bytes.size());
  } else {
    check_disk(offset + bytes.size());
    write_to_file(offset, bytes);
    reserved_end_ = std::max(reserved_end_, offset + bytes.size());
  }
}

bool JournalStorage::charge(uint64_t bytes) {
  if (header().end > limit_ || bytes > limit_ - header().end || !disk_.take(descriptor_, bytes)) return false;
  limit_ -= bytes;
  return true;
}

void JournalStorage::slide_window(uint64_t offset, size_t size) {
  const uint64_t begin = offset / kSmallestWindow * kSmallestWindow;
  const uint64_t needed = offset + size;
  check_limit(needed);
  // A journal of large messages has a few small records between them, and would leave a large window unused.
  const uint64_t last_size = window_end_ - window_begin_;
  const bool skipped = offset > window_end_ + kMaxMappedWrite;
  const uint64_t largest =
      std::clamp(disk_.modest_step(), kSmallestWindow, avoids_syscalls_ ? kLargestWindowUnderRr : kLargestWindow);
  const uint64_t ahead = skipped ? 0 : std::clamp(2 * last_size, kSmallestWindow, largest);
  uint64_t end = std::min(std::max(needed, (needed + ahead) / kSmallestWindow * kSmallestWindow), limit_);
  check_descriptor();
  try {
    reserve(end);
  } catch (const Error&) {
    end = std::min(needed + kSmallestWindow, end);  // There may be room for less.
    reserve(end);
  }
  window_begin_ = window_end_ = 0;
  // What a larger window leaves mapped beyond this one is never touched again.
  map_file(window(), begin, end - begin);
  // One call for all the page faults. Before Linux 5.14 it fails, and they come one by one.
  if (!avoids_syscalls_) madvise(window(), end - begin, MADV_POPULATE_WRITE);
  window_begin_ = begin;
  window_end_ = end;
}

// Every file system can write zeros, and the page faults that follow are cheaper than after fallocate.
void JournalStorage::reserve(uint64_t end) {
  check_disk(end);
  if (avoids_syscalls_ && reserved_end_ < end &&
      fallocate(descriptor_, 0, static_cast<off_t>(reserved_end_), static_cast<off_t>(end - reserved_end_)) == 0) {
    reserved_end_ = end;
  }
  static std::array<std::byte, 256 << 10> zeros;  // Not const, which would put it in the library's file.
  while (reserved_end_ < end) {
    const size_t size = std::min(end - reserved_end_, zeros.size() - reserved_end_ % zeros.size());
    write_to_file(reserved_end_, {zeros.data(), size});
    reserved_end_ += size;
  }
}

void JournalStorage::check_disk(uint64_t end) {
  if (end > reserved_end_ && !disk_.take(descriptor_, end - reserved_end_)) {
    throw Error("the disk is full but for the job's share");
  }
}

void JournalStorage::write_to_file(uint64_t offset, Bytes bytes) {
  check_descriptor();
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) fail_to_write(written < 0 ? errno : ENOSPC);
    offset += static_cast<uint64_t>(written);
    bytes = bytes.subspan(static_cast<size_t>(written));
  }
}

void JournalStorage::map_file(std::byte* address, uint64_t offset, size_t size) const {
  if (mmap(address, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, descriptor_, static_cast<off_t>(offset)) ==
      MAP_FAILED) {
    throw system_error("its file system refuses a shared mapping");
  }
}

void JournalStorage::adopt(int descriptor) {
  descriptor_ = fcntl(descriptor, F_DUPFD_CLOEXEC, kLowestJournalDescriptor);
  if (descriptor_ >= 0) {
    close(descriptor);
  } else {
    descriptor_ = descriptor;
  }
  struct stat status {};
  if (fstat(descriptor_, &status) != 0) fail_to_write(errno);
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

// Programs close descriptors that they do not own, after which ours could name one of their files.
void JournalStorage::check_descriptor() {
  struct stat status {};
  if (fstat(descriptor_, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_) return;
  descriptor_ = -1;
  const int descriptor = open(path_.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) fail_to_write(errno);
  adopt(descriptor);
}

void JournalStorage::fail_on_limit() const { throw Error("{}", limit_reason_); }

}  // namespace mpirr::format
