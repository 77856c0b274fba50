// The signal handlers that save stacks. They are installed as the library is loaded into a recorded process.
//
// A crash handler stands in front of whatever action the program has set, and passes the signal on to it. The program
// sees only its own actions: Open MPI, for one, sets no handler where it finds one already.
#pragma once

namespace mpirr::journal::stacks {

// Call it after MPI has been initialised. UCX sets its handlers through dlsym(RTLD_NEXT), which goes past us.
void cover_library_handlers();

}  // namespace mpirr::journal::stacks
