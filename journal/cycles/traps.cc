#include "journal/cycles/traps.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "journal/core/runtime.h"
#include "journal/cycles/memory.h"
#include "journal/settings.h"

namespace mpirr::journal::cycles {
namespace {

struct Trap {
  MpirrCycleSite site;
  int protection;
};

constinit std::vector<Trap>* traps = nullptr;
constinit std::atomic<uint64_t> traps_taken;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool has_trapped = false;

void unblock_trap() {
  const uint64_t own = signal_bit(SIGILL);
  syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &own, nullptr, sizeof own);
}

void set_traps(bool are_armed) {
  for (const auto& [site, protection] : *traps) {
    const Range place{site.address, site.address + site.size};
    const auto &old = are_armed ? site.original : site.patch, &bytes = are_armed ? site.patch : site.original;
    // rr patches one that a constructor has run.
    if (std::memcmp(reinterpret_cast<void*>(site.address), old.data(), site.size) != 0) continue;
    if (!protect(place, protection | PROT_WRITE)) continue;
    std::memcpy(reinterpret_cast<void*>(site.address), bytes.data(), site.size);
    protect(place, protection);
  }
}

}  // namespace

void add_trap(const MpirrCycleSite& site, int protection) {
  if (traps == nullptr) traps = new std::vector<Trap>;
  traps->push_back({site, protection});
}

bool has_traps() { return traps != nullptr; }

void arm_traps() {
  if (!has_traps()) return;
  unblock_trap();
  set_traps(true);
  // A child is not recorded, and may do with SIGILL as it likes.
  pthread_atfork(nullptr, nullptr, [] { set_traps(false); });
}

bool resume_after_trap(ucontext_t& context) {
  if (!has_traps()) return false;
  greg_t& next = context.uc_mcontext.gregs[REG_RIP];
  const auto found =
      std::ranges::find(*traps, static_cast<uint64_t>(next), [](const Trap& trap) { return trap.site.address; });
  if (found == traps->end()) return false;
  next = static_cast<greg_t>(found->site.hop);
  ++traps_taken;
  has_trapped = true;
  return true;
}

void mind_cost_of_traps() {
  constexpr uint64_t kManyTraps = 100'000;
  static constinit std::atomic_flag is_said;
  if (traps_taken < kManyTraps || is_said.test_and_set()) return;
  notify(
      "the program often reads the cycle counter where each reading costs a signal, which slows it down and distorts "
      "what it measures; record --no-cycle-counter leaves the counter alone");
}

uint64_t take_trap_time_ns() {
  constexpr uint64_t kLongestTrapNs = 15'000;
  return std::exchange(has_trapped, false) ? kLongestTrapNs : 0;
}

sigevent* with_trap(sigevent* event, sigevent& copy) {
  if (event == nullptr || event->sigev_notify != SIGEV_THREAD || !has_traps()) return event;
  const Unnoticed unnoticed;
  copy = *event;
  copy.sigev_value.sival_ptr = new sigevent(*event);  // For good: its thread may outlive the timer.
  copy.sigev_notify_function = [](sigval value) {
    const auto& original = *static_cast<const sigevent*>(value.sival_ptr);
    unblock_trap();
    original.sigev_notify_function(original.sigev_value);
  };
  return &copy;
}

const sigset_t* without_trap(const sigset_t* set, sigset_t& copy) {
  if (set == nullptr || !has_traps()) return set;
  copy = *set;
  sigdelset(&copy, SIGILL);
  return &copy;
}

}  // namespace mpirr::journal::cycles
