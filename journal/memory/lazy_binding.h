#pragma once

namespace mpirr::journal {

// The loader looks a function up at its first call, on the caller's stack, and leaves there how many libraries the MPI
// library has loaded. This has it cross to the side stack, if its code is that of glibc 2.26 or later.
void bind_lazily_aside();

}  // namespace mpirr::journal
