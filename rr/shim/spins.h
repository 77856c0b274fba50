// Tells a thread that waits for another in a loop from one that works, by stepping through a few of its turns.
#pragma once

#include "rr/shim/stepper.h"

enum class Conduct {
  kWorks,
  kMayWait,     // It reads the same memory in every turn, and one of its branches sees no change.
  kCounts,      // None of them does, or it runs `pause`. But it keeps count, so that its turns differ.
  kSpins,       // Its turns are all alike.
  kHasStopped,  // For a reason of its own.
};

// A thread that spins is left before the jump that begins another turn. A replay finds that moment by the registers
// alone: had they been the same there earlier, the thread would have been spinning already.
Conduct study_conduct(Stepper& stepper);

// Whether the instruction is in a loop that a study has found spinning.
bool has_spun_at(uint64_t address);
