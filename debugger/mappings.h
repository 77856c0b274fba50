// The memory mappings of a live process.
#pragma once

#include "debugger/machine.h"

namespace mpirr::debugger {

struct Mapping {
  Span span;
  bool is_executable = false;
  std::string name;  // The last part of its path.
};

// Empty if there is no such thread.
std::vector<Mapping> read_mappings(pid_t thread);

}  // namespace mpirr::debugger
