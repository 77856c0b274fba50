#include "journal/chaos/switches.h"

#include <sys/syscall.h>
#include <ucontext.h>

#include <cstring>

#include "journal/chaos/twists.h"
#include "journal/core/probe.h"
#include "journal/core/rr_footholds.h"
#include "journal/core/runtime.h"
#include "journal/settings.h"
#include "journal/stacks/signals.h"
#include "rr/protocol.h"

namespace mpirr::journal::chaos {
namespace {

void on_switch(int /*signal*/, siginfo_t* info, void* context) {
  const Unnoticed unnoticed;
  rr::SwitchOrder order;
  std::memcpy(static_cast<void*>(&order), info, sizeof order);
  auto& registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  greg_t& next = registers[REG_RIP];
  if (order.next_turn != 0) {
    next = static_cast<greg_t>(order.next_turn);
  } else if (orders != nullptr) {
    // A site is a return address, and so lies behind its instruction's first byte.
    note({Twist::Kind::kSwitch, Twist::Span::kAsSeeded, order.site, orders->rank}, {}, {},
         reinterpret_cast<void*>(next + 1), reinterpret_cast<uintptr_t*>(registers[REG_RSP]));
  }

  // On one processor, `add` to memory is atomic. On two it may have read before the other's write, and so undo that.
  auto* const updated = reinterpret_cast<std::byte*>(order.updated);
  uint64_t read_early = 0;
  const size_t size = order.updated_size != 0 && can_read(updated, order.updated_size) ? order.updated_size : 0;
  std::copy_n(updated, size, reinterpret_cast<std::byte*>(&read_early));
  nap(order.nap_us);
  if (size != 0 && can_read(updated, size) && std::memcmp(updated, &read_early, size) != 0)
    std::memcpy(updated, &read_early, size);
}

}  // namespace

void accept_switches() {
  if (!runs_under_rr()) return;
  const Unnoticed unnoticed;
  struct sigaction action {};
  __sigaction(rr::kSwitchSignal, nullptr, &action);
  if (action.sa_handler == SIG_DFL) {
    action.sa_sigaction = on_switch;
    action.sa_flags = SA_SIGINFO;
    sigfillset(&action.sa_mask);
    sigdelset(&action.sa_mask, SIGSEGV);  // For can_read().
    sigdelset(&action.sa_mask, SIGBUS);
    __sigaction(rr::kSwitchSignal, &action, nullptr);
  }
  if (action.sa_sigaction != on_switch) return;
  const uint64_t own = signal_bit(rr::kSwitchSignal);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &own, nullptr, sizeof own);
  syscall(rr::kThreadGreeting, 0, rr::kThreadGreetingMark, stacks::own_process());
}

const sigset_t* without_switch_signal(const sigset_t* set, sigset_t& copy) {
  if (set == nullptr || !runs_under_rr()) return set;
  copy = *set;
  sigdelset(&copy, rr::kSwitchSignal);
  return &copy;
}

}  // namespace mpirr::journal::chaos
