#pragma once

// The type signatures of datatypes (format/type_signature.h).

#include "journal/mpi/objects/regions.h"

namespace mpirr::journal::mpi {

uint64_t learn_signature(Layout& layout);

// 0 if it is not known.
inline uint64_t signature_of(Layout& layout) { return layout.signature ? *layout.signature : learn_signature(layout); }

// 0 if they differ.
inline uint64_t signature_of(std::span<const Region> regions) {
  if (regions.empty()) return 0;
  const uint64_t first = signature_of(*regions[0].layout);
  for (const Region& region : regions.subspan(1)) {
    if (signature_of(*region.layout) != first) return 0;
  }
  return first;
}

}  // namespace mpirr::journal::mpi
