// The files that a rank writes its journal into, and the room that they share.
//
// The payloads of calls are worth least, as a rerun makes them again. They may take all the room there is, and give it
// back from their end as the rest needs it. Room for a tail (tail.h) is kept from the start.
#pragma once

#include <atomic>
#include <span>
#include <string>
#include <string_view>

#include "base/disk_share.h"
#include "format/journal_storage.h"

namespace mpirr::format {

class JournalFiles final : JournalStorage::Room {
 public:
  explicit JournalFiles(uint64_t start_unix_ns);

  // `events_end` is how far those have been written in memory. Throws mpirr::Error.
  void create(const std::string& path, uint64_t events_end, uint64_t size_limit, bool under_rr);

  [[nodiscard]] bool keeps_data() const { return keeps_data_.load(std::memory_order_relaxed); }
  // From the next record on. `reason` completes "it has no data because ...", and is empty if none was ever wanted.
  void drop_data(std::string_view reason);

  // For a file outside the journal. False if it does not fit.
  bool take_for_stored_file(uint64_t bytes, bool is_data);

  struct Tail {
    uint64_t offset;
    std::span<std::byte> bytes;
  };
  // The room after the last record, of which there must be no more. Throws mpirr::Error if there is no file yet.
  Tail take_tail();

  // For the handler of SIGBUS. If the address is in one of the files, they stay as a kill would leave them now, but for
  // being marked incomplete.
  bool give_up_at(const void* address);

  JournalStorage events{*this, kFirstRecordOffset};
  JournalStorage inputs{*this, 0};
  JournalStorage data{*this, 0};
  JournalHeader& header;
  bool has_given_up = false;  // Something has been given up that was wanted.

 private:
  void check(const JournalStorage& file, uint64_t bytes) const override;
  void take(JournalStorage& file, uint64_t bytes) override;
  bool relieve(const JournalStorage& file, uint64_t bytes, std::string_view reason) override;
  [[nodiscard]] uint64_t modest_step(const JournalStorage& file) const override;

  bool cut_data(uint64_t bytes, std::string_view reason);
  void cut_data_to(uint64_t end);
  [[nodiscard]] std::string limit_reason() const;

  std::atomic<bool> keeps_data_ = true;
  bool has_filled_disk_ = false;
  uint64_t size_limit_ = UINT64_MAX;
  uint64_t left_ = UINT64_MAX;  // Of that.
  uint64_t stored_ = 0;         // In files outside the journal.
  uint64_t tail_size_ = 0;
  DiskShare disk_;
  DiskShare disk_for_data_;
};

}  // namespace mpirr::format
