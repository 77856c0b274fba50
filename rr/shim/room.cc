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

#include "base/disk_share.h"
#include "rr/protocol.h"
#include "rr/shim/cures.h"

namespace {

ssize_t write_through(int fd, const void* bytes, size_t size) {
  SHIM_NEXT(write);
  return next(fd, bytes, size);
}

// Returns the error, or 0.
int write_whole(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write_through(fd, bytes.data(), bytes.size()));
    if (written <= 0) return written < 0 ? errno : ENOSPC;
    bytes.remove_prefix(written);
  }
  return 0;
}

class TraceRoom {
 public:
  explicit TraceRoom(const char* trace) : trace_(trace), disk_(share_of(trace_.parent_path())) {}

  // False if it is for rr to write.
  bool write_or_drop(int fd, std::string_view bytes) {
    std::error_code error;
    const std::filesystem::path path = std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(fd), error);
    const std::string name = path.filename();
    // The other files are small, and of no use unless they are whole.
    const bool is_bulky = name == "events" || name == "data" || name.starts_with("mmap_copy_");
    if (!is_bulky || path.parent_path() != trace_) return false;

    const std::lock_guard lock(mutex_);
    if (name == "data") data_ = fd;
    const bool is_events = name == "events";
    int& writes_left = is_events ? event_writes_left_ : data_writes_left_;
    if (writes_left == 0) return true;
    // Events take little room, and the data is of no use without them.
    const bool has_room = disk_.take(fd, bytes.size());
    const int failure = has_room || is_events ? write_whole(fd, bytes) : ENOSPC;
    if (is_cut_) --writes_left;
    if (failure != 0) writes_left = 0;
    if (!is_cut_ && (failure != 0 || !has_room)) {
      cut(failure == EFBIG ? mpirr::rr::kFileLimitMark : mpirr::rr::kFullDiskMark);
      // A quota shows only now, or the job has filled the disk itself.
      if (failure != EFBIG && (has_room || !disk_.take(fd, 1))) give_room_back();
    }
    return true;
  }

 private:
  // When one file ends, rr may hold this many blocks of the other that belong to the time before.
  static constexpr int kHeldBlocks = 6;

  void cut(const char* mark) {
    is_cut_ = true;
    disk_.borrow_half();
    close(open((trace_ / mark).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR));
  }

  void give_room_back() {
    data_writes_left_ = 0;
    static_cast<void>(!ftruncate(data_, lseek(data_, 0, SEEK_CUR) / 4 * 3));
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
  int event_writes_left_ = kHeldBlocks;
  int data_writes_left_ = kHeldBlocks;
};

// Made at rr's start, when the disk is as the job found it. Never destroyed, since rr writes as it exits.
TraceRoom* const trace_room =
    applies(mpirr::rr::kCureLackOfRoom) ? new TraceRoom(getenv(mpirr::rr::kTraceVariable)) : nullptr;

}  // namespace

SHIM_EXPORT ssize_t write(int fd, const void* bytes, size_t size) {
  if (trace_room != nullptr && trace_room->write_or_drop(fd, {static_cast<const char*>(bytes), size})) {
    return static_cast<ssize_t>(size);
  }
  return write_through(fd, bytes, size);
}
