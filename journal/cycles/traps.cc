#include "journal/cycles/traps.h"

#include <algorithm>
#include <vector>

#include "journal/cycles/memory.h"
#include "journal/settings.h"

namespace mpirr::journal::cycles {
namespace {

struct Trap {
  MpirrCycleSite site;
  int protection;
};

constinit std::vector<Trap>* traps = nullptr;

}  // namespace

void add_trap(const MpirrCycleSite& site, int protection) {
  if (traps == nullptr) traps = new std::vector<Trap>;
  traps->push_back({site, protection});
}

bool has_traps() { return traps != nullptr; }

void arm_traps() {
  if (!has_traps()) return;
  const uint64_t own = signal_bit(SIGILL);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &own, nullptr, sizeof own);
  for (const auto& [site, protection] : *traps) {
    const Range place{site.address, site.address + site.size};
    // rr patches one that a constructor has run.
    if (std::memcmp(reinterpret_cast<void*>(site.address), site.original.data(), site.size) != 0) continue;
    if (!protect(place, protection | PROT_WRITE)) continue;
    std::memcpy(reinterpret_cast<void*>(site.address), site.patch.data(), site.size);
    protect(place, protection);
  }
}

bool resume_after_trap(ucontext_t& context) {
  if (!has_traps()) return false;
  greg_t& next = context.uc_mcontext.gregs[REG_RIP];
  const auto found =
      std::ranges::find(*traps, static_cast<uint64_t>(next), [](const Trap& trap) { return trap.site.address; });
  if (found != traps->end()) next = static_cast<greg_t>(found->site.hop);
  return found != traps->end();
}

const sigset_t* without_trap(const sigset_t* set, sigset_t& copy) {
  if (set == nullptr || !has_traps()) return set;
  copy = *set;
  sigdelset(&copy, SIGILL);
  return &copy;
}

}  // namespace mpirr::journal::cycles
