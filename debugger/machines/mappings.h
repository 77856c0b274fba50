// The memory mappings of a live process.
#pragma once

#include "debugger/machines/machine.h"

namespace mpirr::debugger {

// Empty if there is no such thread.
std::vector<Mapping> read_mappings(pid_t thread);

}  // namespace mpirr::debugger
