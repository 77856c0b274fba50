#include "debugger/arch/native_registers.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#include <cstddef>

namespace mpirr::debugger {
namespace {

struct KernelRegisters {
  user_regs_struct general{};
  user_fpregs_struct floating{};

  bool load(pid_t thread) {
    return ptrace(PTRACE_GETREGS, thread, nullptr, &general) == 0 &&
           ptrace(PTRACE_GETFPREGS, thread, nullptr, &floating) == 0;
  }

  // Calls visit(place, bytes that the kernel has, bytes that gdb has) in gdb's order.
  template <typename Visit>
  void for_each(Visit visit) {
    auto& g = general;
    for (auto* word : {&g.rax, &g.rbx, &g.rcx, &g.rdx, &g.rsi, &g.rdi, &g.rbp, &g.rsp, &g.r8, &g.r9, &g.r10, &g.r11,
                       &g.r12, &g.r13, &g.r14, &g.r15, &g.rip}) {
      visit(word, 8, 8);
    }
    for (auto* word : {&g.eflags, &g.cs, &g.ss, &g.ds, &g.es, &g.fs, &g.gs}) visit(word, 4, 4);
    for (size_t index = 0; index < 8; ++index) visit(&floating.st_space[4 * index], 10, 10);
    visit(&floating.cwd, 2, 4);
    visit(&floating.swd, 2, 4);
    visit(&floating.ftw, 2, 4);  // In the kernel's short form, which gdb only shows.
    for (auto* pointer : {&floating.rip, &floating.rdp}) {
      visit(reinterpret_cast<char*>(pointer) + 4, 4, 4);
      visit(pointer, 4, 4);
    }
    visit(&floating.fop, 2, 4);
    visit(floating.xmm_space, sizeof floating.xmm_space, sizeof floating.xmm_space);
    visit(&floating.mxcsr, 4, 4);
    for (auto* word : {&g.orig_rax, &g.fs_base, &g.gs_base}) visit(word, 8, 8);
  }
};

constexpr size_t kStatusRegister = 6, kControlRegister = 7;

size_t debug_register_at(size_t index) { return offsetof(user, u_debugreg) + index * sizeof(long); }

bool set_debug_register(pid_t thread, size_t index, uint64_t value) {
  return ptrace(PTRACE_POKEUSER, thread, debug_register_at(index), value) == 0;
}

}  // namespace

std::string read_registers(pid_t thread) {
  KernelRegisters registers;
  std::string bytes;
  if (!registers.load(thread)) return bytes;
  registers.for_each([&](const void* place, size_t size, size_t padded) {
    bytes.append(static_cast<const char*>(place), size).append(padded - size, '\0');
  });
  return bytes;
}

bool write_registers(pid_t thread, std::string_view bytes) {
  KernelRegisters registers;
  if (!registers.load(thread)) return false;
  registers.for_each([&](void* place, size_t size, size_t padded) {
    bytes.copy(static_cast<char*>(place), size);
    bytes.remove_prefix(std::min(padded, bytes.size()));
  });
  return ptrace(PTRACE_SETREGS, thread, nullptr, &registers.general) == 0 &&
         ptrace(PTRACE_SETFPREGS, thread, nullptr, &registers.floating) == 0;
}

bool set_debug_registers(pid_t thread, const std::vector<Watch>& pieces) {
  // Linux checks an address against the length that its register last had, so each is first given a length of 1.
  uint64_t control = 0;
  for (size_t index = 0; index < pieces.size(); ++index) control |= uint64_t{1} << 2 * index;
  bool ok = set_debug_register(thread, kControlRegister, control);
  for (size_t index = 0; index < pieces.size(); ++index) {
    const Watch& piece = pieces[index];
    const uint64_t length = piece.size == 8 ? 2 : piece.size - 1;
    control |= ((piece.reads ? 3U : 1U) | length << 2) << (16 + 4 * index);
    ok = ok && set_debug_register(thread, index, piece.address);
  }
  return ok && set_debug_register(thread, kControlRegister, control);
}

std::optional<Address> take_fired_watch(pid_t thread, const std::vector<Watch>& pieces) {
  if (pieces.empty()) return std::nullopt;
  const long status = ptrace(PTRACE_PEEKUSER, thread, debug_register_at(kStatusRegister), nullptr);
  std::optional<Address> fired;
  for (size_t index = 0; index < pieces.size(); ++index) {
    // A write is known by its effect too, so a read comes first.
    if ((status >> index & 1) != 0 && (!fired || pieces[index].reads)) fired = pieces[index].address;
  }
  if (fired) set_debug_register(thread, kStatusRegister, 0);
  return fired;
}

}  // namespace mpirr::debugger
