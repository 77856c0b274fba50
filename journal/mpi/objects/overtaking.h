// A rank that is killed may have wildcard receives that took a message, but that the program never completed. A rerun
// must give each the same one, or it would go to a later receive.
//
// That matters only if a later receive got a message that fits the wildcard too, and by MPI's order the wildcard then
// has its own. So from that moment on, the library is asked about it. All this is for recording.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

inline bool is_wildcard(const Request& request) {
  const Transfer& transfer = request.transfer;
  return transfer.arrival == Transfer::Arrival::kMessage &&
         (transfer.expected.peer == format::kAnySource || transfer.expected.tag == format::kAnyTag);
}

// A request keeps 0 for its `posted` if no wildcard precedes it. A persistent one is never asked about: Intel MPI 2021,
// MVAPICH 4.1 and MPICH 5.0 would end it, and the program would get no status.
inline void note_posted(Request& request) {
  const bool may_be_asked = is_wildcard(request) && !request.persistent;
  request.posted = may_be_asked || !state().wildcards.empty() ? ++state().last_posted : 0;
  if (may_be_asked) state().wildcards.push_back(request);
}
void note_received(Request& request, const std::optional<Envelope>& matched);

inline bool has_open_wildcards() { return !state().wildcards.empty() || !state().overtaken.empty(); }
// Once the call's outcome is known, adds to it what has been learnt.
void find_overtaken(Operation& op);

}  // namespace mpirr::journal::mpi
