// Which of its cures the shim has been asked for.
#pragma once

#include <cstdlib>
#include <cstring>

#include "rr/protocol.h"

inline bool applies(char cure) {
  // The stub inherits the shim from rr.
  static const char* const cures = getenv("RUNNING_UNDER_RR") == nullptr ? getenv(mpirr::rr::kShimVariable) : nullptr;
  return cures != nullptr && strchr(cures, cure) != nullptr;
}
