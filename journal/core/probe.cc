#include "journal/core/probe.h"

#include <array>
#include <cstdint>
#include <utility>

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

[[gnu::tls_model("initial-exec")]] static constinit thread_local void** way_out_of_step = nullptr;

// The compiler's own jumps, since libc's are interposed.
[[gnu::noinline]] bool survives(void (*step)(void*), void* argument) {
  std::array<void*, 5> way_out{};
  if (__builtin_setjmp(way_out.data()) != 0) return false;
  way_out_of_step = way_out.data();
  step(argument);
  way_out_of_step = nullptr;
  return true;
}

[[noreturn]] static void leave_step() { __builtin_longjmp(std::exchange(way_out_of_step, nullptr), 1); }

bool resume_after_probe(ucontext_t& context) {
  greg_t& next_instruction = context.uc_mcontext.gregs[REG_RIP];
  if (way_out_of_step != nullptr) return next_instruction = reinterpret_cast<greg_t>(leave_step), true;
  if (next_instruction != reinterpret_cast<greg_t>(mpirr_try_load)) return false;
  next_instruction = reinterpret_cast<greg_t>(mpirr_fail_load);
  return true;
}

}  // namespace mpirr::journal
