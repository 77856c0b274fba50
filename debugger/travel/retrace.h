// Finds the instructions that ran just before a moment.
//
// Stepping all the way from an earlier position could take days. So the rank runs at full speed, with breakpoints on
// the blocks of code from which the moment's instruction can be reached, and is stepped only through those. A wrong
// guess costs time and never the result: only steps that are seen to end at the moment are returned.
#pragma once

#include "debugger/travel/breakpoints.h"
#include "debugger/travel/checkpoint_seeker.h"
#include "debugger/travel/stop_record.h"

namespace mpirr::debugger {

struct Footstep {
  StopRecord before;
  std::optional<Watch> watch;  // One that the instruction fired.
};

// The last step ends at `target`. Empty only at the start. It begins with `blind_steps` from the
// last position on the way to `target`, in the hope of a long trail.
std::vector<Footstep> retrace(const StopRecord& target, const std::set<Watch>& watches, uint64_t blind_steps,
                              TrapRunner& runner, CheckpointSeeker& seeker);

}  // namespace mpirr::debugger
