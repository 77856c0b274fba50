// Who gets which memory, while addresses are kept.
//
// glibc's heap is the program's alone: what the MPI library allocates, and libc for its own needs, comes from a pool.
// The kernel fills the holes between mappings, which are the library's doing too, so the program's mappings go to a
// zone, and so do the large blocks that glibc maps for it. Otherwise malloc and its kin only pass each call on.
#pragma once

#include <cstdint>

#include "journal/memory/zone.h"

namespace mpirr::journal {

// Call it early, so that the locks are taken after those of other handlers, which may allocate.
void guard_heaps_at_fork();

// For the calling thread's allocations. False if malloc is not glibc's.
bool separate_heaps(Span program_mappings, Span library_blocks);
// From now on the library allocates from glibc.
void share_program_heap();

// Sums up the addresses that the program has been given.
uint64_t heap_trace();

void* map_for_program(size_t size);

// Where the program's next mapping should go, or empty if that is for the kernel to choose.
Span place_for_mapping(size_t size);
// What came of that.
void note_placed_mapping(Span place, const void* address);

}  // namespace mpirr::journal
