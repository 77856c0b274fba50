// Which of its cures the shim has been asked for, and how they take the place of libc's functions.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>

#include "rr/protocol.h"

#define SHIM_EXPORT extern "C" __attribute__((visibility("default")))
#define SHIM_NEXT(function) \
  static const auto next = reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))

inline bool applies(char cure) {
  // The stub inherits the shim from rr.
  static const char* const cures = getenv("RUNNING_UNDER_RR") == nullptr ? getenv(mpirr::rr::kShimVariable) : nullptr;
  return cures != nullptr && strchr(cures, cure) != nullptr;
}
