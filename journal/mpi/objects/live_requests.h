// Requests in a rerun. The record says which ones a call completes, and the library is made to wait for just those.
//
// No request is cancelled, which might go either way. One that was cancelled is never begun, and the program gets a
// stand-in for it. All of this needs the state's lock, unless it says otherwise, and lets go of it to wait.
#pragma once

#include "journal/mpi/describe/operation.h"

namespace mpirr::journal::mpi {

// Waits for those that the outcome names, and checks their messages. Returns the library's first error.
int await_completions(Operation& op);
// Lets the library see the end of any other that the call reports: a foreign one, or one that was complete already.
void end_live_request(Operation& op, size_t position);

// Whether the library finishes an operation at once depends on the moment, and the journal goes by what it did before.
void fit_handle(Operation& op, Request& request, MPI_Request& handle, bool was_shared);

// MPI_Start and MPI_Startall.
int start_as_planned(Operation& op);

// A divergence, unless the library has got what it did when recorded.
void expect_message(Operation& op, const Envelope& recorded, const MPI_Status& found);

// Repeats the library's poll until it succeeds. Needs no lock.
Word repeat_poll(Operation& op);

}  // namespace mpirr::journal::mpi
