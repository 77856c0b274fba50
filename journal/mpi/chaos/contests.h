// The twists in which a call has a choice of what to report: a wildcard among senders, MPI_Waitany and its kin among
// requests, and a poll between something and nothing.
//
// The call waits a little for a rival to the first that comes, and then asks the library for just that one, as a rerun
// asks for the recorded one. It only ever asks for what is there, so no twist can make it wait in vain.
#pragma once

#include "journal/mpi/chaos/twisted_call.h"

namespace mpirr::journal::mpi {

inline constexpr uint64_t kContestNapUs = 100;

// Makes the call, whichever it is. The state is not locked.
Word hold_contest(Operation& op, const SiteTurn& turn, Word (*ask)(Operation&));

}  // namespace mpirr::journal::mpi
