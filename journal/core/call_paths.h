#pragma once

// The callers of MPI calls. Real codes reach MPI through one wrapper, so its line alone says little.
//
// Unwinding takes microseconds, so it is done once for each path. What it finds is where on the stack each return
// address lies; a later call from the same site and depth has the same callers if those words are the same.

#include <array>
#include <atomic>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "format/journal_format.h"

namespace mpirr::journal {

class Recorder;
struct ThreadState;

struct ReturnSlot {
  const uintptr_t* place;
  uintptr_t address;
};

class CallPaths {
 public:
  struct Found {
    format::CallSite site;
    std::span<const ReturnSlot> slots;
  };
  // `stack` is the program's stack pointer at the call. Gives a plain site if the path cannot be recorded.
  Found find(Recorder& recorder, ThreadState& thread, const void* site, const uintptr_t* stack);

 private:
  struct Known {
    uint64_t key = 0;
    const Known* next = nullptr;
    format::CallSite site;
    std::vector<ReturnSlot> slots;
  };
  static constexpr int kBucketBits = 12;

  Found learn(Recorder& recorder, ThreadState& thread, const void* site, uint64_t key);

  // Lists that only grow, so that they are read without a lock.
  std::array<std::atomic<const Known*>, 1 << kBucketBits> buckets_{};
  std::atomic<uint32_t> count_ = 0;
  std::unordered_map<uint64_t, uint32_t> numbers_;  // By the hash of a path's record. Under the journal's lock.
};

}  // namespace mpirr::journal
