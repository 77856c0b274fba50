// The program's memory lies in a replay where it lay when it was recorded (docs/addresses.md).
#pragma once

#include <cstddef>

#include "journal/core/export.h"

namespace mpirr::journal {

MPIRR_API bool keeps_addresses();

// In a replay: makes private memory of a range that the recorded MPI library had allocated. It is zero, but for pages
// that it shares with other such ranges. False if the addresses are taken.
MPIRR_API bool claim_recorded_range(void* address, size_t size);
MPIRR_API void release_recorded_range(void* address, size_t size);

}  // namespace mpirr::journal
