// An MPI_Isend that reads its buffer late is a buffered send, whose copy is taken by the rank's next call that could
// depend on it. The program gets a request that is complete. Until then each further one is late too, which keeps their
// order. A rerun does as the journal says.
//
// The state is not locked for any of this.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Libraries read a long message late by themselves.
bool can_send_late(const Operation& op);
// In place of the library's function.
Word send_late(Operation& op);

bool has_late_sends();
// Before a call of this kind.
void start_late_sends(CallKind kind);

inline bool leaves_sends_late(const Operation& op) {
  return op.head.kind == CallKind::kLocal || op.is_marked(Mark::kSendsLate) ||
         (op.head.kind == CallKind::kReceive && op.head.form == CallForm::kNonblocking);
}

}  // namespace mpirr::journal::mpi
