#include "journal/core/crossing.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <span>

#include "journal/core/gpu_drivers.h"

constinit thread_local MpirrSideStack mpirr_side_stack{};

extern "C" {
// 0 for SSE, 1 for AVX, 2 for AVX-512.
[[gnu::used]] constinit uint8_t mpirr_vector_level = 0;

using MpirrWord = uintptr_t;
using MpirrEntry = MpirrWord (*)(MpirrWord, MpirrWord, MpirrWord, MpirrWord, MpirrWord, MpirrWord, MpirrWord);

[[gnu::used]] MpirrWord mpirr_enter(MpirrEntry entry, const MpirrWord* w, const MpirrWord* stack) {
  mpirr::journal::forget_left_crossing(stack);
  const mpirr::journal::FlagScope crossed(mpirr::journal::current_thread.has_crossed, true);
  std::optional<mpirr::journal::OutsideProgram> in_driver;
  if (mpirr::journal::is_in_gpu_driver(*stack)) in_driver.emplace();
  return entry(w[0], w[1], w[2], w[3], w[4], w[5], stack[1]);
}
}

// Each crossing calls its target with %r11, an array of 14 words that starts with the arguments from registers, and
// where the program's return address is. The registers are cleared because a program spills them unread: for a
// function of variable arguments, and all of them for the first call through the PLT.
__asm__(R"(
  .pushsection .text
  .macro mpirr_crossing name, target
  .p2align 4
  .globl \name
  .hidden \name
  .type \name, @function
\name:
  .cfi_startproc
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  mov mpirr_side_stack@gottpoff(%rip), %r10
  mov %rsp, %rax
  sub %fs:(%r10), %rax
  cmp %fs:8(%r10), %rax
  cmovb %fs:16(%r10), %rsp
  and $-16, %rsp
  sub $112, %rsp
  mov %rdi, (%rsp)
  mov %rsi, 8(%rsp)
  mov %rdx, 16(%rsp)
  mov %rcx, 24(%rsp)
  mov %r8, 32(%rsp)
  mov %r9, 40(%rsp)
  mov %r11, %rdi
  mov %rsp, %rsi
  lea 16(%rbp), %rdx
  call \target

  lea -128(%rbp), %rcx
  cmp %rcx, %rsp
  jae 3f
  .irp register, ecx, edx, esi, edi, r8d, r9d, r10d, r11d
  xor %\register, %\register
  .endr
  cmpb $1, mpirr_vector_level(%rip)
  jb 2f
  je 1f
  .irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
  vpxord %xmm\n, %xmm\n, %xmm\n
  .endr
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  kxorw %k\n, %k\n, %k\n
  .endr
1:
  vzeroupper
2:
  .irp n, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  xorps %xmm\n, %xmm\n
  .endr
3:
  movq %rax, %xmm0  # MPI_Wtime returns its result here.
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size \name, . - \name
  .endm

  mpirr_crossing mpirr_cross, mpirr_enter
  mpirr_crossing mpirr_cross_to_mpi, mpirr_enter_mpi
  .purgem mpirr_crossing

  .globl mpirr_call_aside
  .hidden mpirr_call_aside
  .type mpirr_call_aside, @function
mpirr_call_aside:
  .cfi_startproc
  mov %rsi, %r11
  call mpirr_cross
  ret
  .cfi_endproc
  .size mpirr_call_aside, . - mpirr_call_aside
  .popsection
)");

namespace mpirr::journal {
namespace {

constexpr int kSideStackAccess = PROT_READ | PROT_WRITE;
constinit std::span<std::byte> side_stack;
constinit bool is_side_stack_executable = false;

}  // namespace

void make_side_stack_executable() {
  is_side_stack_executable = true;
  if (!side_stack.empty()) mprotect(side_stack.data(), side_stack.size(), kSideStackAccess | PROT_EXEC);
}

// A signal stack in one of the program's frames is not the program's stack: a handler there may interrupt a crossing.
MPIRR_ENTRY(int, sigaltstack, (const stack_t* stack, stack_t* old)) {
  const int result = MPIRR_NEXT(sigaltstack)(stack, old);
  if (result == 0 && stack != nullptr && is_on_program_stack(stack->ss_sp)) {
    mpirr_side_stack.size = reinterpret_cast<uintptr_t>(stack->ss_sp) - mpirr_side_stack.low;
  }
  return result;
}

// The kernel puts it below the main stack, which is where gdb and longjmp expect inner frames.
void make_side_stack(uintptr_t top, uintptr_t size) {
  const size_t own_size = std::clamp<size_t>(size, 8 << 20, 256 << 20) / 4096 * 4096;
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE;
  void* const memory = mmap(nullptr, own_size, kSideStackAccess, kFlags, -1, 0);
  if (memory == MAP_FAILED) return;
  mprotect(memory, 1, PROT_NONE);  // A guard page.
  side_stack = std::span(static_cast<std::byte*>(memory), own_size).subspan(4096);
  if (is_side_stack_executable) make_side_stack_executable();
  mpirr_vector_level = __builtin_cpu_supports("avx512vl") ? 2 : __builtin_cpu_supports("avx") ? 1 : 0;
  mpirr_side_stack = {top - size, size, reinterpret_cast<uintptr_t>(memory) + own_size};
}

}  // namespace mpirr::journal
