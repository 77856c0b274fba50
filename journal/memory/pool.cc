#include "journal/memory/pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <new>

namespace mpirr::journal {
namespace {

// The limits at which glibc maps a block at first, and whatever it has learnt.
constexpr size_t kLargestCarved = 128 << 10;
constexpr size_t kLargestKept = 32 << 20;
constexpr size_t kMostKeptLargeBytes = 2 * kLargestKept;
constexpr size_t kChunkSize = 1 << 20;

// Stands before what is handed out.
struct BlockHeader {
  size_t capacity;
  size_t offset;  // Of what is handed out, in its block.
};

const BlockHeader& header_of(const void* memory) { return static_cast<const BlockHeader*>(memory)[-1]; }

// There are four capacities for each power of two.
size_t capacity_for(size_t size) {
  return round_up(size, size > kLargestKept ? kPageSize : std::max(std::bit_ceil(size) / 8, Pool::kLeastAlignment));
}

size_t list_of(size_t capacity) {
  const size_t step_bits = std::max<size_t>(std::bit_width(capacity - 1), 7) - 3;
  return (step_bits - 4) * 4 + (capacity >> step_bits);
}

}  // namespace

void* Pool::allocate(size_t size, size_t alignment, bool is_zeroed) {
  alignment = std::max(alignment, kLeastAlignment);
  if ((size | alignment) > SIZE_MAX / 4 || (alignment & (alignment - 1)) != 0) return nullptr;
  const size_t capacity = capacity_for(std::max<size_t>(size, 1) + alignment);
  std::byte* block = capacity <= kLargestKept ? reuse(capacity) : nullptr;
  const bool is_fresh = block == nullptr;
  if (is_fresh) block = capacity <= kLargestCarved ? carve(capacity) : map(capacity);
  if (block == nullptr) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(block);
  const size_t offset = round_up(address + sizeof(BlockHeader), alignment) - address;
  new (block + offset - sizeof(BlockHeader)) BlockHeader{capacity, offset};
  return is_zeroed && !is_fresh ? std::memset(block + offset, 0, size) : block + offset;
}

void Pool::release(void* memory, bool may_keep) {
  const auto [capacity, offset] = header_of(memory);
  void* const block = static_cast<std::byte*>(memory) - offset;
  const bool is_large = capacity > kLargestCarved;
  if (const std::lock_guard lock(mutex_);
      !is_large || (may_keep && capacity <= kLargestKept && kept_large_bytes_ + capacity <= kMostKeptLargeBytes)) {
    FreeBlock*& list = free_lists_[list_of(capacity)];
    list = new (block) FreeBlock{list};
    kept_large_bytes_ += is_large ? capacity : 0;
    return;
  }
  // With no lock held, since the memory hooks of UCX and Open MPI allocate.
  munmap(block, capacity);
  if (zone_ != nullptr) zone_->give_back({reinterpret_cast<uintptr_t>(block), capacity});
}

size_t Pool::usable_size(const void* memory) { return header_of(memory).capacity - header_of(memory).offset; }

std::byte* Pool::reuse(size_t capacity) {
  const std::lock_guard lock(mutex_);
  FreeBlock*& list = free_lists_[list_of(capacity)];
  if (list == nullptr) return nullptr;
  kept_large_bytes_ -= capacity > kLargestCarved ? capacity : 0;
  return reinterpret_cast<std::byte*>(std::exchange(list, list->next));
}

std::byte* Pool::carve(size_t capacity) {
  std::unique_lock lock(mutex_);
  if (uncarved_.size < capacity) {
    lock.unlock();
    std::byte* const chunk = map(kChunkSize);
    if (chunk == nullptr) return nullptr;
    lock.lock();
    uncarved_ = {reinterpret_cast<uintptr_t>(chunk), kChunkSize};
  }
  uncarved_.size -= capacity;
  return reinterpret_cast<std::byte*>(std::exchange(uncarved_.begin, uncarved_.begin + capacity));
}

std::byte* Pool::map(size_t size) {
  const OutsideProgram outside;
  if (zone_ != nullptr) return static_cast<std::byte*>(zone_->map(size));
  void* const pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages != MAP_FAILED ? static_cast<std::byte*>(pages) : nullptr;
}

Pool& own_pool() {
  static constinit Pool pool(nullptr);
  return pool;
}

}  // namespace mpirr::journal

// malloc will not do for this library: after it has found corruption it aborts with its lock held, and crash handlers
// then open files, which would hang a job that should have died. This also keeps our allocations out of leak reports.
// exports.map keeps these operators to ourselves.
void* operator new(size_t size) {
  const mpirr::journal::OutsideProgram outside;  // So that a signal handler does not come back here.
  if (void* memory = mpirr::journal::own_pool().allocate(size)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept {
  const mpirr::journal::OutsideProgram outside;
  if (memory != nullptr) mpirr::journal::own_pool().release(memory);
}

void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }
