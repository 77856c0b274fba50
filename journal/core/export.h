// The library hides all its symbols except those marked here.
#pragma once

// Part of the runtime that the per-ABI MPI modules link against. Each has its own copy of the C++ library, so
// exceptions and owning containers never cross this boundary.
#define MPIRR_API [[gnu::visibility("default")]]
