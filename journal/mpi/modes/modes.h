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

// The part that is the same in both (results.cc).
void exchange_results(const Description& description, Operation& op);
// Of the data to send. For a call that overwrites it, this comes before the results.
void take_digest(Operation& op);

// Lets the isolation library sleep, rather than poll, while the call waits for peers.
Word call_library(const Description& description, const Invocation& invocation);

// What is noted of a poll whose requests would not fit a slot.
inline format::CallHead shortened(const format::CallHead& head) {
  return {.function = head.function, .kind = head.kind, .form = head.form};
}

}  // namespace mpirr::journal::mpi
