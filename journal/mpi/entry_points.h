// What the generated entry points need. They are C, which compiles faster, and take every argument as a machine
// word: MPI has no floating-point or structure parameters, so one definition serves handles of any ABI.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(hidden)

struct MpirrSymbol {
  const char* profiled_name;  // "PMPI_Send"; the plain name follows its first letter.
  uint8_t arity;
  uint8_t returns_double;
};

// By function, in the order of the table.
extern const struct MpirrSymbol mpirr_mpi_symbols[];

// An entry point's number is twice its function's, plus one for the PMPI name.
extern void* mpirr_mpi_targets[];
uintptr_t mpirr_enter_mpi(uint32_t entry_point, uintptr_t* words, const void* site);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#else
#define EXPORT __attribute__((visibility("default")))

typedef uintptr_t Word;

static inline double as_double(Word bits) {
  double value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}
#endif
