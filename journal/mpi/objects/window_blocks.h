// The blocks of windows in a call's results: runs, each led by its window's id, and then kNoCommunicator.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Those of one exposure that are stale.
void store_stale_blocks(Operation& op, Context& window, size_t index);
inline void end_blocks(Operation& op) { op.results.number(format::kNoCommunicator); }

// All, to their end.
void restore_blocks(Operation& op);

}  // namespace mpirr::journal::mpi
