// Keeps a recording from taking the room that its job needs for results.
//
// A quarter of what was free at the start is the job's. Each writer of each rank looks at the disk for itself, so any
// number of them can share one with no talk between them.
#pragma once

#include <sys/vfs.h>

#include <algorithm>
#include <cstdint>

namespace mpirr {

class DiskShare {
 public:
  DiskShare() = default;
  // `fd` is of any file on the disk, here and below.
  explicit DiskShare(int fd) : jobs_share_(free_bytes(fd) / 4), spare_(3 * jobs_share_) {}

  // Whether so many more bytes may be written.
  bool take(int fd, uint64_t bytes) {
    if (jobs_share_ == 0) return true;  // Some file systems give no figures.
    if (bytes <= unasked_) {
      unasked_ -= bytes;
      return true;
    }
    const uint64_t available = free_bytes(fd);
    if (available < jobs_share_ + bytes) return false;
    spare_ = available - jobs_share_ - bytes;
    unasked_ = std::min(spare_ / kWriters, kMostUnasked);
    return true;
  }

  // The most to reserve ahead of need. Ranks that keep in step all find the same room at once.
  [[nodiscard]] uint64_t modest_step() const { return jobs_share_ == 0 ? UINT64_MAX : spare_ / 32; }

  // For a writer that stops a little before the others have to.
  [[nodiscard]] DiskShare with_margin() const {
    DiskShare share = *this;
    share.jobs_share_ += jobs_share_ / 4;
    return share;
  }

  // What a writer has freed it may take again, however full the disk is.
  void give_back(uint64_t bytes) {
    unasked_ += bytes;
    spare_ += bytes;
  }

  // For a writer that needs a little more to leave something readable.
  void borrow_half() {
    jobs_share_ -= jobs_share_ / 2;
    unasked_ = 0;
  }

 private:
  // Asking a parallel file system involves all its servers, so it is done the more rarely, the more room there is.
  static constexpr uint64_t kWriters = 1024;
  static constexpr uint64_t kMostUnasked = 16 << 20;

  static uint64_t free_bytes(int fd) {
    struct statfs disk {};
    return fstatfs(fd, &disk) == 0 ? disk.f_bavail * static_cast<uint64_t>(disk.f_frsize) : 0;
  }

  uint64_t jobs_share_ = 0;
  uint64_t spare_ = 0;  // Beyond that, at the last look.
  uint64_t unasked_ = 0;
};

}  // namespace mpirr
