#include "journal/core/probe.h"

#include <cstdint>

#include "journal/core/position.h"

// In assembly, so that the load is at a known address, and nothing needs undoing after it.
extern "C" [[gnu::visibility("hidden")]] bool mpirr_try_load(uintptr_t address);
extern "C" [[gnu::visibility("hidden")]] bool mpirr_fail_load();
__asm__(R"(
  .pushsection .text
  .type mpirr_try_load, @function
mpirr_try_load:
  .cfi_startproc
  movb (%rdi), %al
  movl $1, %eax
  ret
mpirr_fail_load:
  xorl %eax, %eax
  ret
  .cfi_endproc
  .size mpirr_try_load, . - mpirr_try_load
  .popsection
)");

bool (*const mpirr_probe)(uintptr_t address) = mpirr_try_load;

namespace mpirr::journal {

bool can_read(const void* start, size_t size) {
  constexpr uintptr_t kPageMask = 4095;
  const auto first = reinterpret_cast<uintptr_t>(start);
  if (size <= kPageMask + 1 - (first & kPageMask)) return mpirr_try_load(first);
  for (uintptr_t address = first; address - first < size; address = (address | kPageMask) + 1) {
    if (!mpirr_try_load(address)) return false;
  }
  return true;
}

bool resume_after_probe(ucontext_t& context) {
  greg_t& next_instruction = context.uc_mcontext.gregs[REG_RIP];
  if (next_instruction != reinterpret_cast<greg_t>(mpirr_try_load)) return false;
  next_instruction = reinterpret_cast<greg_t>(mpirr_fail_load);
  return true;
}

}  // namespace mpirr::journal
