// This process's memory, by address.
#pragma once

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

template <typename Value>
Value load(uintptr_t address) {
  Value value;
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

}  // namespace mpirr::journal::cycles
