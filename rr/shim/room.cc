// Ends a trace where there is no more room for it, and lets rr go on.
//
// rr can neither stop recording nor outlive a failed write, and takes the rank with it. So the rest of the trace is
// dropped here, and the keeper later cuts it back to the last event that is whole.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "base/disk_share.h"
#include "base/interpose.h"
#include "rr/protocol.h"
#include "rr/shim/cures.h"

namespace {

// Returns the error, or 0. Leaves what is still to write.
int write_whole(int fd, std::string_view& bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(MPIRR_LIBC(write)(fd, bytes.data(), bytes.size()));
    if (written <= 0) return written < 0 ? errno : ENOSPC;
    bytes.remove_prefix(written);
  }
  return 0;
}

class TraceRoom {
 public:
  explicit TraceRoom(const char* trace) : trace_(trace), disk_(share_of(trace_.parent_path())) {}

  // False if the file is none of the trace's.
  bool write_or_drop(int fd, std::string_view bytes) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), error);
    if (path.parent_path() != trace_) return false;
    const std::string name = path.filename();
    const std::lock_guard lock(mutex_);
    if (name == "data" && data_ < 0) data_ = fcntl(fd, F_DUPFD_CLOEXEC, 0);  // rr closes its own before the last write.
    if (name == "data" || name.starts_with("mmap_copy_")) {
      write_data(fd, bytes);
    } else if (name == "events") {
      write_events(fd, bytes);
    } else {
      insist(fd, bytes);  // These are small, and of no use unless they are whole.
    }
    return true;
  }

 private:
  // When one file ends, rr may hold this many blocks of the other that belong to the time before.
  static constexpr int kHeldBlocks = 6;

  void write_data(int fd, std::string_view bytes) {
    if (data_writes_left_ == 0) return;
    if (is_cut_) --data_writes_left_;
    if (!disk_.take(fd, bytes.size())) {
      data_writes_left_ = 0;
      cut(mpirr::rr::kFullDiskMark);
    } else if (const int error = write_whole(fd, bytes)) {
      data_writes_left_ = 0;
      fail(error);
    }
  }

  // Events take little room, and the data is of no use without them.
  void write_events(int fd, std::string_view bytes) {
    if (event_writes_left_ == 0) return;
    if (is_cut_) --event_writes_left_;
    if (!disk_.take(fd, bytes.size())) cut(mpirr::rr::kFullDiskMark);
    if (!insist(fd, bytes)) event_writes_left_ = 0;
  }

  bool insist(int fd, std::string_view bytes) {
    const int error = write_whole(fd, bytes);
    if (error != 0) fail(error);
    return error == 0 || write_whole(fd, bytes) == 0;
  }

  void fail(int error) {
    if (error == EFBIG) return cut(mpirr::rr::kFileLimitMark);
    // A quota shows only now, or the job has filled the disk itself. A quarter of the data makes way.
    data_writes_left_ = 0;
    if (!std::exchange(has_made_way_, true)) static_cast<void>(!ftruncate(data_, lseek(data_, 0, SEEK_CUR) / 4 * 3));
    cut(mpirr::rr::kFullDiskMark);
  }

  void cut(const char* mark) {
    if (std::exchange(is_cut_, true)) return;
    disk_.borrow_half();
    close(open((trace_ / mark).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR));
  }

  static mpirr::DiskShare share_of(const std::filesystem::path& directory) {
    const int fd = open(directory.c_str(), O_PATH | O_CLOEXEC);
    const mpirr::DiskShare share(fd);
    close(fd);
    return share;
  }

  std::filesystem::path trace_;
  std::mutex mutex_;
  mpirr::DiskShare disk_;
  int data_ = -1;
  bool is_cut_ = false;
  bool has_made_way_ = false;
  int event_writes_left_ = kHeldBlocks;
  int data_writes_left_ = kHeldBlocks;
};

// Made at rr's start, when the disk is as the job found it. Never destroyed, since rr writes as it exits.
TraceRoom* const trace_room =
    applies(mpirr::rr::kCureLackOfRoom) ? new TraceRoom(getenv(mpirr::rr::kTraceVariable)) : nullptr;

}  // namespace

MPIRR_INTERPOSE(ssize_t, write, (int fd, const void* bytes, size_t size)) {
  if (trace_room != nullptr && trace_room->write_or_drop(fd, {static_cast<const char*>(bytes), size})) {
    return static_cast<ssize_t>(size);
  }
  return MPIRR_LIBC(write)(fd, bytes, size);
}
