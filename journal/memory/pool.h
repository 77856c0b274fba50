// A heap beside glibc's: a free list for each size, and a mapping for each large block. It is constant-initialised,
// and where its pages lie can be chosen, which no allocator that a rank could safely link would allow.
#pragma once

#include <array>
#include <cstddef>

#include "journal/memory/zone.h"

namespace mpirr::journal {

class Pool {
 public:
  static constexpr size_t kLeastAlignment = 16;

  // Without a zone, the kernel chooses.
  constexpr explicit Pool(Zone* zone) : zone_(zone) {}

  // Null if there is no room.
  void* allocate(size_t size, size_t alignment = kLeastAlignment, bool is_zeroed = false);
  // A large block is kept for the next of its size, if `may_keep` and not too many are.
  void release(void* memory, bool may_keep = true);
  static size_t usable_size(const void* memory);

  CountedMutex& mutex() { return mutex_; }

 private:
  struct FreeBlock {
    FreeBlock* next;
  };

  std::byte* reuse(size_t capacity);
  std::byte* carve(size_t capacity);
  std::byte* map(size_t size);

  Zone* zone_;
  CountedMutex mutex_;
  std::array<FreeBlock*, 81> free_lists_{};
  size_t kept_large_bytes_ = 0;
  Span uncarved_;
};

// Behind this library's operator new.
Pool& own_pool();

}  // namespace mpirr::journal
