// The order in which threads put their sends, receives and probes before the library. Where two have one envelope, it
// decides which of them meets which message, and nothing that a call returns tells it.
//
// So once a second thread has posted, each does so under a lock and gets a turn. A blocking call is then made as its
// nonblocking form and a wait. A rerun repeats the order wherever its plan finds that it matters.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

constexpr bool posts_message(const Description& description) {
  const bool is_message = description.kind >= CallKind::kSend && description.kind <= CallKind::kMatchedProbe;
  return is_message ? description.form != CallForm::kPersistent : description.kind == CallKind::kStart;
}

constexpr bool is_probe(const Description& description) {
  return description.kind == CallKind::kProbe || description.kind == CallKind::kMatchedProbe;
}

// Makes a receive or a probe ask for this source, and this tag if it is one.
inline void aim(Operation& op, int source, int tag = format::kAnyTag) {
  if (source < 0) return;  // MPICH leaves no status for MPI_Isendrecv.
  *op.steering.source = source;
  if (tag >= 0) *op.steering.tag = tag;
}

// Whether another thread may be calling MPI.
bool may_have_rivals();
// Whether other functions of the library's, with plain counts, may be called in place of this one.
bool can_substitute(const Operation& op);

// Whether this thread, which is about to post, needs no turn. The state is locked. A blocking probe is posted only as
// it returns, so it needs one if another thread may post meanwhile.
bool claim_sole_poster(bool is_blocking_probe);
inline bool is_sole_poster(const Description& description) {
  const bool is_blocking_probe = is_probe(description) && description.form == CallForm::kBlocking;
  return (!is_blocking_probe && state().sole_poster == __builtin_thread_pointer()) ||
         claim_sole_poster(is_blocking_probe);
}

// The rest is for when the state is not locked. Both make the library's call: while recording, and in a rerun, where
// `perform` makes the steered one.
Word post_in_turn(Operation& op);
Word post_as_planned(Operation& op, uint64_t record, Word (*perform)(Operation&));

}  // namespace mpirr::journal::mpi
