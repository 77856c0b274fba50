// Where the ranks that share a window tell each other which blocks they have written: a counter for each, in a small
// segment of shared memory. Nobody ever waits for another, and a rank that stays away only makes the ledger useless.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "journal/mpi/objects/exposure.h"

namespace mpirr::journal::mpi {

class WriteLedger {
 public:
  // Before the program can write to the memory. Null if there is no ledger to be had.
  static std::unique_ptr<WriteLedger> join(const Exposure& memory, uint32_t members);
  WriteLedger(const WriteLedger&) = delete;
  WriteLedger& operator=(const WriteLedger&) = delete;
  ~WriteLedger();

  // Before the call that lets peers know of the writes.
  void enter(size_t first_block, size_t blocks);
  // Says that some writes will never be entered.
  void spoil();
  // After this, no more members can join.
  void remove_name() const;

  [[nodiscard]] bool is_spoilt() const;
  [[nodiscard]] bool has_all_members() const;
  // The blocks that others have entered since the last time.
  std::vector<size_t> take_news();

 private:
  enum Word : size_t { kMembers, kSpoilt, kEntries, kFirstBlock };

  WriteLedger(std::string path, uint32_t* words, size_t count, uint32_t members)
      : path_(std::move(path)), words_(words), known_(count), members_(members) {}

  void count(size_t word);
  bool has_moved(size_t word);

  std::string path_;
  uint32_t* words_;
  std::vector<uint32_t> known_;  // What each counter would be, but for news.
  uint32_t members_;
};

}  // namespace mpirr::journal::mpi
