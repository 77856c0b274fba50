// Finds rdtsc and rdtscp in a loaded module. Their bytes also occur inside other instructions and in data, so a match
// is *certain* only if an unwind table gives the bounds of its function, all of that decodes, and a path leads from its
// entry to the match.
#pragma once

#include <link.h>

#include <vector>

#include "journal/cycles/memory.h"

namespace mpirr::journal::cycles {

// In order of address. Matches that lie inside other instructions are in neither.
struct Matches {
  std::vector<Range> certain;
  std::vector<Range> doubtful;
};

// `code` is one of the module's segments.
Matches search(const dl_phdr_info& module, Range code);

// Empty unless the segment is loaded, and has these PF_ flags.
Range range_of(const dl_phdr_info& module, const ElfW(Phdr) & segment, unsigned flags);

}  // namespace mpirr::journal::cycles
