// Where the bytes of one of a journal's files go: private memory at first, then the file, seen through a sliding
// shared mapping. Everything that is mapped has been reserved. Failures are thrown as mpirr::Error, worded as the
// reason why a journal is incomplete.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "format/journal_format.h"

namespace mpirr::format {

class JournalStorage {
 public:
  // What a process may journal before it is known to be the rank. Untouched pages cost nothing.
  static constexpr size_t kMemoryCapacity = 16 << 20;
  // Above this size, write() is cheaper than reserving and mapping, even though the window must then be moved.
  static constexpr size_t kMaxMappedWrite = 128 << 10;

  // Whom a file asks before it grows.
  class Room {
   public:
    // Both throw if the file cannot have so many more bytes. The first only looks at the size limit.
    virtual void check(const JournalStorage& file, uint64_t bytes) const = 0;
    virtual void take(JournalStorage& file, uint64_t bytes) = 0;
    // The disk has refused them all the same. True if another try may succeed.
    virtual bool relieve(const JournalStorage& file, uint64_t bytes, std::string_view reason) = 0;
    // The most to reserve ahead of need.
    [[nodiscard]] virtual uint64_t modest_step(const JournalStorage& file) const = 0;

   protected:
    ~Room() = default;
  };

  // The first `front_size` bytes are not part of the window, and keep their address when the file is made.
  JournalStorage(Room& room, size_t front_size);
  JournalStorage(const JournalStorage&) = delete;
  JournalStorage& operator=(const JournalStorage&) = delete;
  ~JournalStorage();

  struct NewFile {
    std::string path;
    uint64_t front_used = 0;  // The rest of the front becomes a hole.
    uint64_t end = 0;
    uint64_t limit = 0;  // Of its length.
    uint64_t spare = 0;  // So much is always reserved beyond the window.
    bool under_rr = false;
    bool is_optional = false;  // It is made only once it has something to hold.
  };
  void create_file(const NewFile& file);
  void remove_file();

  [[nodiscard]] std::byte* front() const { return front_; }
  // Before a part of the front is first used.
  void fill_hole(uint64_t offset, size_t size);

  // The address of a part of the file. It moves the window if need be, and never backwards.
  std::byte* room(uint64_t offset, size_t size) {
    if (offset + size > window_end_) slide_window(offset, size, UINT64_MAX);
    return window_ + (offset - window_begin_);
  }
  // The same, for a part of between `least` and `most` bytes, as there is room.
  std::span<std::byte> part(uint64_t offset, size_t least, size_t most);
  void write(uint64_t offset, Bytes bytes);
  // Before a long series of writes: throws if a limit rules out this length.
  void check_limits(uint64_t end) const;

  // The room that it has taken.
  [[nodiscard]] uint64_t size() const { return taken_; }
  // Gives back all from `end` on, unless the file system refuses. Nothing more is written then.
  void cut(uint64_t end);
  // What was spare may be used from now on, and the limit is so much higher.
  void give_up_spare(uint64_t further) {
    file_.spare = 0;
    file_.limit += further;
  }
  // Of its file, which it makes if need be.
  int descriptor();

  // These are for a signal's handler. After the second, what is stored goes to private memory, and the rest fails.
  [[nodiscard]] bool maps(const void* address) const;
  void let_go_of_file();
  void overwrite(uint64_t offset, Bytes bytes) const;

 private:
  void slide_window(uint64_t offset, size_t size, uint64_t most_end);
  void write_to_file(uint64_t offset, Bytes bytes);
  void check_growth(uint64_t end);
  void reserve(uint64_t end);
  void map_file(std::byte* address, uint64_t offset, size_t size) const;
  void adopt(int descriptor);

  Room& room_;
  size_t front_size_;
  std::byte* front_;
  std::byte* window_;
  size_t window_capacity_ = kMemoryCapacity;
  uint64_t window_begin_ = front_size_;
  uint64_t window_end_ = front_size_ + kMemoryCapacity;
  uint64_t reserved_end_ = 0;
  uint64_t taken_ = 0;
  NewFile file_;
  bool is_made_ = false;
  bool has_let_go_ = false;
  int descriptor_ = -1;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

// Lustre checks a quota again whenever a page that it has written out is stored into, and answers with SIGBUS.
inline constexpr std::string_view kRefusedPage = "its file system refused a page that it had granted, as at a quota";

// Why a journal ends that outgrows its memory.
inline constexpr std::string_view kTooManyEarlyInputs =
    "the program took more than 16 MiB of inputs before it initialised MPI";

}  // namespace mpirr::format
