// For the library that is preloaded into every rank of an isolated job.
#pragma once

#include <dlfcn.h>

#define ISOLATION_EXPORT extern "C" __attribute__((visibility("default")))

// Declares `next`, the definition that ours hides. It needs no guard, since every thread would store the same value.
#define ISOLATION_NEXT(function)     \
  static decltype(&(function)) next; \
  if (next == nullptr) next = reinterpret_cast<decltype(next)>(dlsym(RTLD_NEXT, #function))
