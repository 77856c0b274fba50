#pragma once

// Finds the instruction that made the first NaN which a rank sends.
//
// Programs make NaNs that do no harm, so the first invalid operation need not be it. The rank is therefore run with
// invalid operations trapping, and each NaN that one makes is given its number as a payload. Arithmetic passes payloads
// on, and the journal shows the first NaN that is sent. This alters the run, which is the caller's to undo.

#include "debugger/travel/checkpoint_seeker.h"

namespace mpirr::debugger {

struct NanOrigin {
  uint64_t call = 0;  // The last before it.
  Trap instruction;
  uint64_t sent_by = 0;  // The call that sends the NaN, or 0 if none does.
  bool is_certain = false;
};

// Leaves the machine just after that instruction. Throws if there is none.
NanOrigin run_past_nan_origin(TrapRunner& runner, CheckpointSeeker& seeker);

}  // namespace mpirr::debugger
