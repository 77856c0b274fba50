// The signal handlers that save stacks. They are installed as the library is loaded into a recorded process, or
// into a replay whose crash is to be compared. Once MPI has started, the handlers of other signals are watched too.
//
// A crash handler stands in front of whatever action the program has set, and passes the signal on to it. The program
// sees only its own actions: Open MPI, for one, sets no handler where it finds one already.
#pragma once

namespace mpirr::journal::stacks {

// Whether this thread runs the handler that somebody else has for a crash.
bool is_in_crash_handler();

// From now on, the signals for which the program has a handler go to journal/signals/deferral.h.
void defer_program_handlers();

// Call it after MPI has been initialised. UCX sets its handlers through dlsym(RTLD_NEXT), which goes past us.
void cover_library_handlers();

}  // namespace mpirr::journal::stacks
