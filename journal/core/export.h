// The library hides all its symbols except those marked here.
#pragma once

// Part of the runtime that the per-ABI MPI modules link against. Each has its own copy of the C++ library, so
// exceptions and owning containers never cross this boundary.
#define MPIRR_API [[gnu::visibility("default")]]

// For those that each MPI call uses. A module is bound lazily, for the MPI library's sake, which costs a jump.
#if __has_cpp_attribute(gnu::noplt)
#define MPIRR_FREQUENT [[gnu::noplt]]
#else
#define MPIRR_FREQUENT
#endif
