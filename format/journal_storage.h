// Where a JournalWriter's bytes go: private memory at first, then a file seen through a sliding shared mapping.
// Everything that is mapped has been reserved. Failures are thrown as mpirr::Error, worded as the reason why a
// journal is incomplete.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "base/disk_share.h"
#include "format/journal_format.h"

namespace mpirr::format {

class JournalStorage {
 public:
  // Above this size, write() is cheaper than reserving and mapping, even though the window must then be moved.
  static constexpr size_t kMaxMappedWrite = 128 << 10;

  JournalStorage();
  JournalStorage(const JournalStorage&) = delete;
  JournalStorage& operator=(const JournalStorage&) = delete;
  ~JournalStorage();

  void create_file(const std::string& path, uint64_t size_limit, bool avoids_syscalls);

  // These two keep their addresses when the journal moves into its file.
  [[nodiscard]] JournalHeader& header() const { return *reinterpret_cast<JournalHeader*>(memory_); }
  [[nodiscard]] CallSlot& slot(size_t index) const {
    return reinterpret_cast<CallSlot*>(memory_ + sizeof(JournalHeader))[index];
  }
  void add_slot();

  // The address of a part of the journal, or null if the window does not hold it.
  [[nodiscard]] std::byte* mapped(uint64_t offset, size_t size) const {
    return offset >= window_begin_ && offset + size <= window_end_ ? window() + (offset - window_begin_) : nullptr;
  }
  // The same for up to kMaxMappedWrite bytes past the last record, moving the window if need be.
  std::byte* room(uint64_t offset, size_t size) {
    if (offset + size > window_end_) slide_window(offset, size);
    return window() + (offset - window_begin_);
  }
  void write(uint64_t offset, Bytes bytes);

  // Throws if the journal may not grow to `end`.
  void check_limit(uint64_t end) const {
    if (end > limit_) fail_on_limit();
  }
  // Lowers the limit. False if there is not that much left, of it or of the disk.
  bool charge(uint64_t bytes);

 private:
  [[nodiscard]] std::byte* window() const { return memory_ + kFirstRecordOffset; }
  void slide_window(uint64_t offset, size_t size);
  void write_to_file(uint64_t offset, Bytes bytes);
  void check_disk(uint64_t end);
  void reserve(uint64_t end);
  void map_file(std::byte* address, uint64_t offset, size_t size) const;
  void adopt(int descriptor);
  void check_descriptor();
  [[noreturn]] void fail_on_limit() const;

  std::byte* memory_ = nullptr;  // The header and slots, then the window.
  uint64_t window_begin_ = kFirstRecordOffset;
  uint64_t window_end_;
  uint64_t reserved_end_ = kFirstRecordOffset;
  bool avoids_syscalls_ = false;
  uint64_t limit_;
  std::string limit_reason_;
  DiskShare disk_;
  std::string path_;
  int descriptor_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace mpirr::format
