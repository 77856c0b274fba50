// rr cannot take a checkpoint while it replays buffered system calls, and one batch of those may span seconds of a
// rank. So a rank under rr makes an unbuffered call as an MPI call begins, on the way to which a debugger can take one.
#pragma once

#include <cstdint>

namespace mpirr::journal {

bool runs_under_rr();

void leave_foothold_for_rr();

// A foothold holds up the rank and its peers for 100 to 400 us, so they are rationed by the time that has passed.
void note_time_for_footholds(uint64_t now_ns);

// After an input or a query. Without counters, a thread that repeats one until another thread acts would keep the
// processor for ever, so it yields now and then.
void share_processor_under_rr();

}  // namespace mpirr::journal
