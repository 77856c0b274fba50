// What a debugger reads to know where a rank is, and watches to take it somewhere. All of it is kept while
// recording too, since `rr replay` runs the recording again, and a debugger only ever needs to read it.
#pragma once

#include <cstdint>

#include "base/interpose.h"

struct MpirrPosition {
  volatile uint64_t call;     // The number of the MPI call that began last, counting from 1; 0 before the first.
  volatile uint64_t inside;   // The number of a call that has not returned, or 0. Exact if one thread calls MPI.
  volatile uint64_t threads;  // How many threads the program has started. A fork would lose them.
  // The call at which a `calls` replay first sent or wrote other data than the recorded rank did, or 0.
  // A write counts for the call before it, or for the first.
  volatile uint64_t first_difference;
};

MPIRR_EXPORT MpirrPosition mpirr_position;

// Lets hardware watchpoints reach call N in a few stops rather than N. When call n begins, after mpirr_position is
// set, n is stored in cell [level][digit `level` of n in base 256] of each level below which all its digits are 0.
// So watch, from the highest digit in which N differs from the present call down, the cell of each digit of N that
// is not 0.
inline constexpr int kMpirrOdometerLevels = 5;
MPIRR_EXPORT volatile uint64_t mpirr_odometer[kMpirrOdometerLevels][256];

// The first NaN that the rank has sent, as the bits of a double, or 0.
MPIRR_EXPORT volatile uint64_t mpirr_first_nan;

// The instruction by which the journal tries the program's memory. A fault there is expected, and handled.
MPIRR_EXPORT bool (*const mpirr_probe)(uintptr_t address);

// A `calls` replay calls this, on the thread concerned, just before it stops for good: a place for a breakpoint.
// `reason` is a journal::StopReason, and `message` says the same in words.
MPIRR_EXPORT void mpirr_replay_stops(int reason, const char* message);
