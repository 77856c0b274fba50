// This process's memory, by address.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>

namespace mpirr::journal::cycles {

inline constexpr uintptr_t kPageSize = 4096;

constexpr uintptr_t page_of(uintptr_t address) { return address & ~(kPageSize - 1); }

struct Range {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  [[nodiscard]] bool holds(uintptr_t address, size_t size = 1) const {
    return address >= begin && address < end && size <= end - address;
  }
  [[nodiscard]] bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
};

// Of the pages that it touches.
inline bool protect(Range range, int protection) {
  return syscall(SYS_mprotect, page_of(range.begin), range.end - page_of(range.begin), protection) == 0;
}

template <typename Value>
Value load(uintptr_t address) {
  Value value;
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

}  // namespace mpirr::journal::cycles
