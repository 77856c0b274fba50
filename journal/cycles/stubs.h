// Leads an rdtsc or rdtscp to reading.h, with no signal, and no change to any byte but its own.
//
// A jump takes five bytes, and these have two or three. So the upper bytes of its distance are whatever follows the
// instruction, and a page is mapped where that points ("instruction punning"). Prefixes shift the jump by a byte each,
// which gives other distances to try.
#pragma once

#include <optional>
#include <vector>

#include "journal/cycles/memory.h"
#include "journal/cycles/sites.h"

namespace mpirr::journal::cycles {

// Those of one segment. None of its code runs meanwhile.
class Stubs {
 public:
  // Nothing if there is no room where a jump from it could lead. `code` is the segment that holds it.
  std::optional<MpirrCycleSite> add(Range instruction, Range code);
  // Makes them executable. False if the system forbids it.
  [[nodiscard]] bool finish() const;
  // After the module has gone.
  void unmap() const;

 private:
  uintptr_t reserve(Range starts, size_t size);
  uintptr_t reserve_first(Range starts, size_t size);
  bool map_page(uintptr_t page);

  std::vector<uintptr_t> pages_;
  std::vector<Range> used_;  // In order.
};

}  // namespace mpirr::journal::cycles
