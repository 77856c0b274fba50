// The library's own heap. malloc will not do: after it has found corruption it aborts with its lock held, and crash
// handlers then open files, which would hang a job that should have died. This also keeps our allocations out of the
// program's way, and out of leak reports. exports.map keeps these operators to ourselves.
#include <pthread.h>
#include <sys/mman.h>

#include <cstddef>
#include <memory_resource>
#include <mutex>
#include <new>

#include "journal/core/state.h"

namespace mpirr::journal {
namespace {

class PageResource final : public std::pmr::memory_resource {
  void* do_allocate(size_t size, size_t /*alignment*/) override {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    return pages;
  }
  void do_deallocate(void* pages, size_t size, size_t /*alignment*/) override { munmap(pages, size); }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

struct Heap {
  PageResource pages;
  std::pmr::unsynchronized_pool_resource pool{{.max_blocks_per_chunk = 0, .largest_required_pool_block = 4096}, &pages};
};

// Stands before each allocation, since plain `delete` does not give the size.
struct alignas(std::max_align_t) BlockHeader {
  size_t size;
};

constinit CountedMutex heap_mutex;

// Never destroyed.
std::pmr::memory_resource& heap() {
  alignas(Heap) static std::byte place[sizeof(Heap)];
  static Heap* const made = [] {
    const auto lock = [] {
      ++current_thread.outside;
      heap_mutex.lock();
    };
    const auto unlock = [] {
      heap_mutex.unlock();
      --current_thread.outside;
    };
    pthread_atfork(lock, unlock, unlock);
    return new (place) Heap;
  }();
  return made->pool;
}

}  // namespace
}  // namespace mpirr::journal

void* operator new(size_t size) {
  using namespace mpirr::journal;
  const OutsideProgram outside;  // So that a signal handler does not come back here.
  std::pmr::memory_resource& pool = heap();
  const std::lock_guard lock(heap_mutex);
  size += sizeof(BlockHeader);
  return new (pool.allocate(size)) BlockHeader{size} + 1;
}

void operator delete(void* memory) noexcept {
  using namespace mpirr::journal;
  if (memory == nullptr) return;
  const OutsideProgram outside;
  const std::lock_guard lock(heap_mutex);
  BlockHeader* header = static_cast<BlockHeader*>(memory) - 1;
  heap().deallocate(header, header->size);
}

void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }
