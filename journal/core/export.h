// The library hides all its symbols except those marked here.
#pragma once

// Part of the runtime that the per-ABI MPI modules link against. Each has its own copy of the C++ library, so
// exceptions and owning containers never cross this boundary.
#define MPIRR_API [[gnu::visibility("default")]]

// A C symbol that stands in for one of libc or MPI, or that a debugger looks for.
#define MPIRR_EXPORT extern "C" [[gnu::visibility("default")]]
