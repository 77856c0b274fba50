// What the generated entry points need. Each crosses (journal/core/crossing.h) with its number, and every argument is
// taken as a machine word: MPI has no floating-point or structure parameters, so that serves handles of any ABI.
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

#pragma GCC visibility pop

#ifdef __cplusplus
}
#else
#define ENTRY_POINT(name, number)                                                                               \
  __asm__(".pushsection .text; .p2align 4; .globl " #name "; .type " #name ", @function; " #name                \
          ": .cfi_startproc; mov $" #number ", %r11d; call mpirr_cross_to_mpi; ret; .cfi_endproc; .size " #name \
          ", . - " #name "; .popsection");
#endif
