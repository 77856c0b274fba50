// Two readings of the vDSO's clock were a quarter of the cost of a small call, since each waits for all earlier
// instructions. So between readings, for a short while, time is carried on by the bare cycle counter.
#include "journal/core/clock.h"

#include <x86intrin.h>

#include <algorithm>
#include <atomic>

#include "base/interpose.h"
#include "journal/core/rr_footholds.h"

namespace mpirr::journal {
namespace {

// About 0.1 ms, which bounds the error on a machine whose counters disagree or change their rate.
constexpr uint64_t kMostCarriedCycles = 1 << 18;
// The counter's rate is that since the start, and is not trusted sooner.
constexpr uint64_t kCalibrationNs = 10'000'000;

uint64_t journal_start_ns = 0;
uint64_t journal_start_cycles = 0;

struct Reading {
  uint64_t cycles = 0;
  uint64_t ns = 0;
  uint64_t ns_per_cycle = 0;  // In 32.32 bits. 0 until it is known.
  uint64_t told_ns = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local Reading last_reading;

// Under rr the vDSO costs a buffered system call, where rdtsc would trap.
[[gnu::noinline]] uint64_t read_anew() {
  const uint64_t ns = read_clock_ns(CLOCK_MONOTONIC) - journal_start_ns;
  if (runs_under_rr() || ns < kCalibrationNs) return ns;
  last_reading.cycles = __rdtsc();
  last_reading.ns = ns;
  const uint64_t cycles = std::max<uint64_t>(last_reading.cycles - journal_start_cycles, 1);
  last_reading.ns_per_cycle = static_cast<uint64_t>((__uint128_t{ns} << 32) / cycles);
  return ns;
}

}  // namespace

uint64_t read_clock_ns(clockid_t clock) {
  static constinit std::atomic<void*> found;
  timespec time{};
  reinterpret_cast<int (*)(clockid_t, timespec*)>(next_symbol(found, "clock_gettime"))(clock, &time);
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + static_cast<uint64_t>(time.tv_nsec);
}

uint64_t start_journal_clock() {
  const uint64_t unix_ns = read_clock_ns(CLOCK_REALTIME);
  journal_start_ns = read_clock_ns(CLOCK_MONOTONIC) - 1;
  if (!runs_under_rr()) journal_start_cycles = __rdtsc();
  return unix_ns;
}

uint64_t now_ns() {
  Reading& last = last_reading;
  const uint64_t cycles = last.ns_per_cycle != 0 ? __rdtsc() - last.cycles : kMostCarriedCycles;
  const uint64_t ns = cycles < kMostCarriedCycles ? last.ns + (cycles * last.ns_per_cycle >> 32) : read_anew();
  return last.told_ns = std::max(last.told_ns, ns);
}

}  // namespace mpirr::journal
