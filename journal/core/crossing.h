// The way from the program into this library, and on into MPI's.
//
// What runs there differs between a recording and its replay, and so would what it leaves behind for an uninitialised
// variable to find. So while addresses are kept, the main thread crosses to a stack of its own and comes back with its
// scratch registers cleared, and what is allocated meanwhile is not on the program's heap.
#pragma once

#include <cstdint>
#include <utility>

#include "base/interpose.h"
#include "journal/core/state.h"

// Defines the exported function `symbol`, which crosses and calls `function` with up to seven integers or pointers.
#define MPIRR_CROSSING(symbol, function)                                                                         \
  __asm__(".pushsection .text; .p2align 4; .globl " #symbol "; .type " #symbol ", @function; " #symbol           \
          ": .cfi_startproc; lea " #function "(%rip), %r11; call mpirr_cross; ret; .cfi_endproc; .size " #symbol \
          ", . - " #symbol "; .popsection")

// As MPIRR_INTERPOSE and its kin, with a crossing before mpirr_NAME.
#define MPIRR_ENTRY(result, name, parameters) \
  MPIRR_CROSSING(name, mpirr_##name);         \
  extern "C" [[gnu::used]] result mpirr_##name parameters
#define MPIRR_ENTRY_ALIAS(alias_name, name) MPIRR_CROSSING(alias_name, mpirr_##name)
// With its large-file twin.
#define MPIRR_ENTRY_64(result, name, parameters) \
  MPIRR_ENTRY_ALIAS(name##64, name);             \
  MPIRR_ENTRY(result, name, parameters)
// For a function that UCX 1.13 and Open MPI find with dlsym and overwrite with their memory hooks. Under a version that
// is not the default one, calls still bind to it, while dlsym passes it by for libc's own.
#define MPIRR_ENTRY_UNLISTED(result, name, parameters)                \
  MPIRR_CROSSING(mpirr_unlisted_##name, mpirr_##name);                \
  __asm__(".symver mpirr_unlisted_" #name ", " #name "@GLIBC_2.2.5"); \
  extern "C" [[gnu::used]] result mpirr_##name parameters

// A thread whose stack pointer is within `size` bytes above `low` crosses to `top`. For assembly to read.
struct MpirrSideStack {
  uintptr_t low;
  uintptr_t size;
  uintptr_t top;
};
extern "C" {
[[gnu::tls_model("initial-exec")]] extern constinit thread_local MpirrSideStack mpirr_side_stack;
uintptr_t mpirr_call_aside(void* argument, uintptr_t (*function)(void*));
}

namespace mpirr::journal {

// Gives this thread a side stack, for when it runs on the `size` bytes below `top`.
void make_side_stack(uintptr_t top, uintptr_t size);

// For callbacks with nested functions, as gfortran makes of internal procedures.
void make_side_stack_executable();

inline bool is_on_program_stack(const void* address) {
  return reinterpret_cast<uintptr_t>(address) - mpirr_side_stack.low < mpirr_side_stack.size;
}

// A signal's handler may have jumped out of the last crossing, which is over if the thread is on the program's stack.
inline void forget_left_crossing(const void* stack) {
  ThreadState& thread = current_thread;
  if (!is_on_program_stack(stack) || thread.outside != 0) return;
  thread.has_crossed = thread.is_in_mpi = thread.signals.is_between_points = false;
  thread.call = nullptr;
}

// A crossing from within, for code that the program reaches by no symbol of ours. `run` returns an integer or pointer.
template <typename Run>
auto run_aside(Run run) {
  const auto call = [](void* own) { return (uintptr_t)(*static_cast<Run*>(own))(); };
  return (decltype(run()))mpirr_call_aside(&run, call);
}

// Sets one of this thread's flags for as long as it lives.
class [[nodiscard]] FlagScope {
 public:
  FlagScope(bool& flag, bool value) : flag_(flag), before_(std::exchange(flag, value)) {}
  FlagScope(const FlagScope&) = delete;
  FlagScope& operator=(const FlagScope&) = delete;
  ~FlagScope() { flag_ = before_; }

 private:
  bool& flag_;
  bool before_;
};

// For what an entry allocates on the program's behalf. It must do so alike while recording and in a replay.
inline FlagScope use_program_heap() { return {current_thread.has_crossed, false}; }

}  // namespace mpirr::journal
