// Leads an rdtsc or rdtscp to reading.h.
//
// A jump takes five bytes, and these have two or three. So the upper bytes of its distance are whatever follows the
// instruction, and a page is mapped where that points ("instruction punning"). Prefixes shift the jump by a byte each,
// which gives other distances to try. If none will do, the next instruction can make way for a jump to a copy of
// itself, whose bytes we choose. Code that branches to it still works ("successor eviction", from E9Patch).
#pragma once

#include <optional>
#include <vector>

#include "journal/cycles/memory.h"
#include "journal/cycles/sites.h"

namespace mpirr::journal::cycles {

// Those of one segment. None of its code runs meanwhile.
class Stubs {
 public:
  // Each gives nothing if there is no room where it could lead, and leaves the patch to the caller.
  // A jump may borrow the bytes up to `limit`.
  std::optional<MpirrCycleSite> add_jump(Range instruction, uintptr_t limit);
  // For the movable instruction after one of those, so that the jump from that leads forwards, and past the heap.
  std::optional<MpirrCycleSite> add_detour(Range instruction, uintptr_t limit);
  std::optional<MpirrCycleSite> add_trap(Range instruction);
  // Makes them executable. False if the system forbids it.
  [[nodiscard]] bool finish() const;
  // After the module has gone.
  void unmap() const;

 private:
  enum class Kind : uint8_t { kReading, kCopy };

  std::optional<MpirrCycleSite> add_pun(Kind kind, Range instruction, uintptr_t limit);
  std::optional<MpirrCycleSite> add_stub(Kind kind, Range instruction, Range starts);
  uintptr_t reserve(Range starts, size_t size);
  uintptr_t reserve_first(Range starts, size_t size);
  bool map_page(uintptr_t page);

  std::vector<uintptr_t> pages_;
  std::vector<Range> used_;  // In order.
};

}  // namespace mpirr::journal::cycles
