// The loader takes no hint where to put a library, and the kernel chooses the highest hole that fits. So the way to
// choose for them is to fill all holes above the place, with mappings that cannot be touched.
#pragma once

#include <array>

#include "journal/memory/zone.h"

namespace mpirr::journal {

class Plugs {
 public:
  // Does nothing where address space is scarce, as under `ulimit -v`.
  void fill_down_to(uintptr_t floor);
  void pull();
  [[nodiscard]] bool empty() const { return count_ == 0; }
  [[nodiscard]] bool cover(Span span) const;

 private:
  // No vector, whose growth would take one of the holes.
  std::array<Span, 1024> plugs_{};
  size_t count_ = 0;
};

}  // namespace mpirr::journal
