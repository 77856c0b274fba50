// The module shares the journal's heap. On the program's it would spread out the program's own blocks, and Open MPI
// limits the pages that a dynamic window may attach.
#include <cstddef>

#include "journal/core/runtime.h"

void* operator new(size_t size) { return mpirr::journal::allocate(size); }
void operator delete(void* memory) noexcept { mpirr::journal::deallocate(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { operator delete(memory); }
