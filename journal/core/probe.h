// Trying the program's memory before the journal reads it. A count may run past its buffer, and a window may outlive
// its memory, in a job that the MPI library never faults on. The test is a load, so it costs no system call.
#pragma once

#include <ucontext.h>

#include <cstddef>

#include "journal/core/export.h"

namespace mpirr::journal {

// `size` is not 0.
MPIRR_API MPIRR_FREQUENT bool can_read(const void* start, size_t size = 1);

// Runs a step that follows pointers which may be wild. False if it has faulted, and been left without unwinding.
bool survives(void (*step)(void*), void* argument);
template <typename Step>
bool survives(Step step) {
  return survives([](void* own) { (*static_cast<Step*>(own))(); }, &step);
}

// For the handler of faults. If the fault is in one of these two, makes it return false once the handler has returned.
bool resume_after_probe(ucontext_t& context);

}  // namespace mpirr::journal
