// The ways in which a call gets its results, once its clauses have said what it asks for. The state is locked.
//
// A frequent function has a wrapper of its own, into which all this is inlined but for what is marked noinline. The
// description is passed beside the operation so that the compiler knows it there.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Describes the call, and hands it to its mode (handler.cc).
Word handle(const Description& description, const Entry& entry);

// From the library, and into the journal (store.cc).
Word store_call(const Description& description, Operation& op);
// From the journal (serve.cc).
Word serve_call(Operation& op);
// From the journal, with the library steered to the same (steer.cc).
Word steer_call(Operation& op);

// The part that is the same in all (results.cc).
void exchange_results(const Description& description, Operation& op);
// Of the data to send. For a call that overwrites it, this comes before the results.
void take_digest(Operation& op);

// The steps of store_call() that a rerun takes too.
void note_entry(const Description& description, Operation& op);
// Returns what finish_record() needs to know: whether the call is to take a turn among threads.
bool note_memory(Operation& op);
void finish_record(const Description& description, Operation& op, bool needed_turns);

// Those of serve_call(), for which the state is not locked. All but the first may throw mpirr::Error.
ServedCall take_call(Operation& op);
// Compares what was asked, and decodes the outcome.
void read_call(Operation& op, const ServedCall& served);
Word hand_out_results(Operation& op);  // Locks the state.

// While one lives, the isolation library may sleep rather than poll.
class WaitingForPeers {
 public:
  WaitingForPeers();
  WaitingForPeers(const WaitingForPeers&) = delete;
  WaitingForPeers& operator=(const WaitingForPeers&) = delete;
  ~WaitingForPeers();
};

// With one of those, if the call may block.
Word call_library(const Description& description, const Invocation& invocation);

// What is noted of a poll whose requests would not fit a slot.
inline format::CallHead shortened(const format::CallHead& head) {
  return {.function = head.function, .kind = head.kind, .form = head.form};
}

}  // namespace mpirr::journal::mpi
