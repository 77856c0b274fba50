// A range of addresses that the kernel never chooses by itself, and what of it is free. Nothing is reserved: a place
// is only a hint, so a mapping that somebody else has made there comes to no harm.
#pragma once

#include <cstddef>
#include <cstdint>

#include "journal/core/state.h"

namespace mpirr::journal {

inline constexpr size_t kPageSize = 4096;
constexpr uintptr_t round_up(uintptr_t value, uintptr_t unit) { return (value + unit - 1) & -unit; }

struct Span {
  uintptr_t begin = 0;
  size_t size = 0;

  [[nodiscard]] uintptr_t end() const { return begin + size; }
  [[nodiscard]] void* pointer() const { return reinterpret_cast<void*>(begin); }
  [[nodiscard]] bool holds(const void* address) const { return reinterpret_cast<uintptr_t>(address) - begin < size; }
};

class Zone {
 public:
  void open(Span whole);
  [[nodiscard]] bool holds(const void* address) const { return whole_.holds(address); }

  // The highest free place for that many bytes, as the kernel would choose. Empty if there is none.
  Span take(size_t size);
  // These ignore what lies outside the zone.
  void take(Span span);
  void give_back(Span span);

  // Fresh pages in the zone, or null.
  void* map(size_t size);

  CountedMutex& mutex() { return mutex_; }

 private:
  struct Holes;

  Span whole_;
  Holes* holes_ = nullptr;
  CountedMutex mutex_;
};

}  // namespace mpirr::journal
