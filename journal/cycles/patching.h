// Makes the cycle counter an input: each rdtsc and rdtscp that is certainly one (search.h) becomes a jump (stubs.h),
// or else a trap (traps.h).
#pragma once

#include <link.h>

namespace mpirr::journal {

// For a module that is not the MPI library's, once it is mapped and before any of its code runs. The caller is outside
// the program, and lets no two threads in.
void patch_cycle_counter(const dl_phdr_info& module);

// Says what was left as it is in the modules that came before the journal.
void report_unpatched_cycle_counter();

}  // namespace mpirr::journal
