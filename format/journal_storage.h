// Where the bytes of one of a journal's two files go: private memory at first, then the file, seen through a sliding
// shared mapping. Everything that is mapped has been reserved. Failures are thrown as mpirr::Error, worded as the
// reason why a journal is incomplete.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/disk_share.h"
#include "format/journal_format.h"

namespace mpirr::format {

class JournalStorage {
 public:
  // What a process may journal before it is known to be the rank. Untouched pages cost nothing.
  static constexpr size_t kMemoryCapacity = 16 << 20;
  // Above this size, write() is cheaper than reserving and mapping, even though the window must then be moved.
  static constexpr size_t kMaxMappedWrite = 128 << 10;

  // The first `front_size` bytes are not part of the window, and keep their address when the file is made.
  explicit JournalStorage(size_t front_size);
  JournalStorage(const JournalStorage&) = delete;
  JournalStorage& operator=(const JournalStorage&) = delete;
  ~JournalStorage();

  struct NewFile {
    std::string path;
    uint64_t front_used = 0;  // The rest of the front becomes a hole.
    uint64_t end = 0;
    uint64_t reserves_ahead_to = 0;  // Below this length, more is reserved than room() is asked for.
    bool under_rr = false;
  };
  void create_file(const NewFile& file);

  [[nodiscard]] std::byte* front() const { return front_; }
  // Before a part of the front is first used.
  void fill_hole(uint64_t offset, size_t size);

  // The address of a part of the file. It moves the window if need be, and never backwards.
  std::byte* room(uint64_t offset, size_t size) {
    if (offset + size > window_end_) slide_window(offset, size);
    return window_ + (offset - window_begin_);
  }
  void write(uint64_t offset, Bytes bytes);

  // The most that the system lets it grow to.
  [[nodiscard]] uint64_t limit() const { return limit_; }
  // Whether the disk can spare so much for something else.
  bool take_from_disk(uint64_t bytes) { return disk_.take(descriptor_, bytes); }

 private:
  void slide_window(uint64_t offset, size_t size);
  void write_to_file(uint64_t offset, Bytes bytes);
  void check_growth(uint64_t end);
  void reserve(uint64_t end);
  void map_file(std::byte* address, uint64_t offset, size_t size) const;
  void adopt(int descriptor);
  void check_descriptor();

  size_t front_size_;
  std::byte* front_;
  std::byte* window_;
  size_t window_capacity_ = kMemoryCapacity;
  uint64_t window_begin_ = front_size_;
  uint64_t window_end_ = front_size_ + kMemoryCapacity;
  uint64_t reserved_end_ = 0;
  uint64_t limit_ = window_end_;
  NewFile file_;
  DiskShare disk_;
  int descriptor_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

// Why a journal ends that outgrows its memory.
inline constexpr std::string_view kTooManyEarlyInputs =
    "the program took more than 16 MiB of inputs before it initialised MPI";

}  // namespace mpirr::format
