#include "format/journal_storage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/fd.h"

namespace mpirr::format {
namespace {

// Windows grow with the journal: rr copies each one into its trace, and most ranks of a test suite write little.
// Without rr they stay small, since a rank's peers wait while it moves one. All are multiples of every page size.
constexpr uint64_t kSmallestWindow = 64 << 10;
constexpr uint64_t kLargestWindow = 512 << 10;
constexpr uint64_t kLargestWindowUnderRr = 8 << 20;
// Near a limit, a file grows by no more than this.
constexpr uint64_t kSmallestStep = 2 << 10;

// Out of the way of programs that count on getting the lowest free descriptor, yet below the usual limit of 1024.
constexpr int kLowestJournalDescriptor = 700;

std::array<std::byte, 256 << 10> zeros;  // Not const, which would put it in the library's file.

std::string why_not_written(int error) {
  if (error == ENOSPC) return "the disk is full";
  return error == EDQUOT ? "the disk quota is used up" : "it could not be written: " + error_text(error);
}

[[noreturn]] void fail_to_write(int error) { throw Error("{}", why_not_written(error)); }

std::byte* map_memory(size_t size, std::byte* place = nullptr) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place != nullptr ? MAP_FIXED : 0);
  void* memory = mmap(place, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) fail_to_write(errno);
  return static_cast<std::byte*>(memory);
}

}  // namespace

JournalStorage::JournalStorage(Room& room, size_t front_size)
    : room_(room),
      front_size_(front_size),
      front_(map_memory(front_size + kMemoryCapacity)),
      window_(front_ + front_size) {
  madvise(front_, window_end_, MADV_NOHUGEPAGE);  // Or every wrapper script would clear 2 MiB for a few bytes.
}

JournalStorage::~JournalStorage() {
  munmap(front_, front_size_);
  munmap(window_, window_capacity_);
  if (descriptor_ >= 0) close(descriptor_);
}

void JournalStorage::create_file(const NewFile& file) {
  file_ = file;
  if (!file.is_optional || file.end > 0) {
    try {
      check_growth(file.end + file.spare);
      write_to_file(front_size_, {window_, file.end - front_size_});
      if (ftruncate(descriptor_, static_cast<off_t>(file.end)) != 0) fail_to_write(errno);
      write_to_file(0, {front_, file.front_used});
      reserved_end_ = file.end;
      reserve(file.end);
      if (front_size_ > 0) map_file(front_, 0, front_size_);
    } catch (const Error& error) {
      throw Error("cannot start {}: {}", file.path, error.what());
    }
  }
  madvise(window_, window_capacity_, MADV_DONTNEED);
  window_begin_ = window_end_ = 0;
}

void JournalStorage::remove_file() {
  if (std::exchange(is_made_, false)) unlink(file_.path.c_str());
}

void JournalStorage::fill_hole(uint64_t offset, size_t size) {
  if (is_made_) write_to_file(offset, {zeros.data(), size});
}

std::span<std::byte> JournalStorage::part(uint64_t offset, size_t least, size_t most) {
  if (offset + least > window_end_) slide_window(offset, least, offset + most);
  return {window_ + (offset - window_begin_), std::min(most, window_end_ - offset)};
}

void JournalStorage::write(uint64_t offset, Bytes bytes) {
  if (offset + bytes.size() <= window_end_ && (!is_made_ || bytes.size() <= kMaxMappedWrite)) {
    std::memcpy(room(offset, bytes.size()), bytes.data(), bytes.size());
  } else {
    check_growth(offset + bytes.size());
    write_to_file(offset, bytes);
    reserved_end_ = std::max(reserved_end_, offset + bytes.size());
  }
}

void JournalStorage::check_limits(uint64_t end) const {
  if (file_.path.empty()) return;
  if (end > file_.limit) throw Error("it reached the file size limit (ulimit -f)");
  if (end > taken_) room_.check(*this, end - taken_);
}

void JournalStorage::cut(uint64_t end) try {
  if (std::exchange(window_end_, 0) != 0) map_memory(window_capacity_, window_);
  if (ftruncate(descriptor(), static_cast<off_t>(end)) == 0) reserved_end_ = taken_ = end;
} catch (const Error&) {
  return;  // The caller sees that from size().
}

[[gnu::noinline]] void JournalStorage::slide_window(uint64_t offset, size_t size, uint64_t most_end) {
  const uint64_t begin = offset / kSmallestWindow * kSmallestWindow;
  const uint64_t needed = offset + size;
  // A journal of large messages has a few small ones between them, and would leave a large window unused.
  const uint64_t last_size = window_end_ - window_begin_;
  const bool skipped = offset > window_end_ + kMaxMappedWrite;
  const uint64_t largest = file_.under_rr ? kLargestWindowUnderRr : kLargestWindow;
  const uint64_t wanted = skipped ? 0 : std::clamp(2 * last_size, kSmallestWindow, largest);
  const uint64_t ahead = std::min(wanted, std::max(room_.modest_step(*this), kSmallestStep));
  const uint64_t unit = ahead < kSmallestWindow ? kSmallestStep : kSmallestWindow;
  const uint64_t limit = file_.limit - std::min(file_.limit, file_.spare);
  uint64_t end = std::max(needed, std::min({(needed + ahead) / unit * unit, limit, most_end}));
  try {
    reserve(end);
  } catch (const Error&) {
    reserve(end = needed);  // There may be room for less.
  }
  window_begin_ = window_end_ = 0;
  if (end - begin > window_capacity_) {
    std::byte* const larger = map_memory(end - begin);
    munmap(std::exchange(window_, larger), std::exchange(window_capacity_, end - begin));
  }
  // A replay by rr (5.6, 5.9) keeps a file in memory until no part of it is mapped. Otherwise, what a larger window
  // leaves mapped beyond this one is never touched again.
  if (file_.under_rr && front_size_ == 0) map_memory(window_capacity_, window_);
  map_file(window_, begin, end - begin);
  // One call for all the page faults. Before Linux 5.14 it fails, and they come one by one.
  constexpr int kPopulateWrite = 23;
  if (!file_.under_rr) madvise(window_, end - begin, kPopulateWrite);
  window_begin_ = begin;
  window_end_ = end;
}

// Every file system can write zeros, and the page faults that follow are cheaper than after fallocate.
void JournalStorage::reserve(uint64_t end) {
  end += file_.spare;
  check_growth(end);
  if (file_.under_rr && reserved_end_ < end &&
      fallocate(descriptor_, 0, static_cast<off_t>(reserved_end_), static_cast<off_t>(end - reserved_end_)) == 0) {
    reserved_end_ = end;
  }
  while (reserved_end_ < end) {
    const size_t size = std::min(end - reserved_end_, zeros.size() - reserved_end_ % zeros.size());
    write_to_file(reserved_end_, {zeros.data(), size});
    reserved_end_ += size;
  }
}

void JournalStorage::check_growth(uint64_t end) {
  if (file_.path.empty()) throw Error("{}", kTooManyEarlyInputs);
  check_limits(end);
  descriptor();
  if (end <= taken_) return;
  room_.take(*this, end - taken_);
  taken_ = end;
}

void JournalStorage::write_to_file(uint64_t offset, Bytes bytes) {
  for (const int file = descriptor(); !bytes.empty();) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written <= 0) {
      const int error = written < 0 ? errno : ENOSPC;
      const bool is_full = error == ENOSPC || error == EDQUOT;
      if (error == EINTR || (is_full && room_.relieve(*this, bytes.size(), why_not_written(error)))) continue;
      fail_to_write(error);
    }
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

bool JournalStorage::maps(const void* address) const {
  const auto holds = [&](const std::byte* start, size_t size) {
    return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) < size;
  };
  return is_made_ && !has_let_go_ && (holds(front_, front_size_) || holds(window_, window_capacity_));
}

// Each copy is whole before it takes the mapping's place, since other threads may be using that. The calls go
// by number, as the hook of UCX 1.13 drops the last argument of mremap.
void JournalStorage::let_go_of_file() {
  const auto make_private = [&](std::byte* place, uint64_t offset, size_t size) {
    const long copy = syscall(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == -1) return;
    syscall(SYS_pread64, descriptor_, copy, size, offset);
    syscall(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place);
  };
  if (std::exchange(has_let_go_, true) || !is_made_) return;
  make_private(front_, 0, front_size_);
  make_private(window_, window_begin_, window_end_ - window_begin_);
}

void JournalStorage::overwrite(uint64_t offset, Bytes bytes) const {
  [[maybe_unused]] const ssize_t ignored = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
}

// Programs close descriptors that they do not own, after which ours could name one of their files.
int JournalStorage::descriptor() {
  if (has_let_go_) throw Error("{}", kRefusedPage);
  struct stat status {};
  if (is_made_ && fstat(descriptor_, &status) == 0 && status.st_dev == device_ && status.st_ino == inode_) {
    return descriptor_;
  }
  descriptor_ = -1;
  const int descriptor = open(file_.path.c_str(), O_RDWR | O_CLOEXEC | (is_made_ ? 0 : O_CREAT | O_EXCL), 0600);
  if (descriptor < 0) fail_to_write(errno);
  is_made_ = true;
  adopt(descriptor);
  return descriptor_;
}

}  // namespace mpirr::format
