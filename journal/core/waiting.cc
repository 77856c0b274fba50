#include "journal/core/waiting.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "journal/core/recorder.h"
#include "journal/cycles/traps.h"

namespace mpirr::journal {
namespace {

constexpr uint64_t kWaitPerLag = 16;
constexpr uint64_t kMostLagNs = 10'000'000;
constexpr int64_t kLagWorthANoteNs = 1'000'000;
// FFTW chooses its plans by rows of timings of a microsecond or two, which look like a wait.
constexpr uint64_t kExactCycleReadings = 500'000;

// A longer gap between two events is computing, or an interrupt. A waiting thread has an eighth of that at most.
constexpr uint64_t kLongestSpinNs = 5'000;
constexpr int64_t kSpinPerBusyTime = 8;
constexpr int64_t kMostCreditNs = 500'000;
// A gap of this length is timed exactly, but counts as no longer: a virtual machine loses its CPU now and then.
constexpr uint64_t kLongGapNs = 100'000;
constexpr uint64_t kMostCpuForASleepNs = 50'000;
// Readings this far apart are few enough to be exact.
constexpr uint64_t kLongSleepNs = 2'500'000;

struct PacedClock {
  Pace pace;
  int64_t readings = 0;
  // Only while recording: how things stood when the pace was set.
  int64_t reading_ns = 0;
  uint64_t set_ns = 0;
  uint64_t exact_readings = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local std::array<PacedClock, kCycleClock + 1> paced_clocks;
[[gnu::tls_model("initial-exec")]] constinit thread_local uint64_t watched_cycle_readings = 0;

// Counts those of threads that do not wait. One that waits may hear of such a reading, and must not be behind it.
constinit std::atomic<uint64_t> exact_readings;

}  // namespace

std::optional<Pace> find_pace(int clock, int64_t reading_ns) {
  WaitWatch& watch = current_thread.watch;
  watch.has_read_clock_ = true;
  if (!watch.is_watching() || (clock == kCycleClock && ++watched_cycle_readings <= kExactCycleReadings)) {
    ++exact_readings;
    return std::nullopt;
  }
  PacedClock& paced = paced_clocks[clock];
  const auto most_lag_ns = static_cast<int64_t>(std::min((watch.left_ns_ - watch.since_ns_) / kWaitPerLag, kMostLagNs));
  const int64_t lag_ns = reading_ns - paced.pace.first_ns - paced.readings * paced.pace.step_ns;
  const bool may_lag = lag_ns >= 0 && paced.set_ns > watch.exact_from_ns_ && paced.exact_readings == exact_readings;
  if (may_lag && lag_ns <= most_lag_ns) return paced.pace;

  // A little slower than the loop has been, and with room either way, a pace lasts four times the greatest lag.
  const int64_t turn_ns =
      paced.set_ns > watch.since_ns_ ? (reading_ns - paced.reading_ns) / std::max(paced.readings, 1L) : 0;
  paced.reading_ns = reading_ns;
  paced.set_ns = watch.left_ns_;
  paced.exact_readings = watch.exact_readings_;
  if (static std::atomic_flag is_noted; most_lag_ns >= kLagWorthANoteNs && !is_noted.test_and_set()) {
    const Unnoticed unnoticed;
    runtime.recorder->write([](format::JournalWriter& writer) {
      writer.append_note("it waited in a loop that reads the clock, which was up to 10 ms behind meanwhile");
    });
  }
  return Pace{reading_ns - (may_lag ? most_lag_ns / 2 : 0), std::max(turn_ns - turn_ns / 8, 1L)};
}

int64_t keep_pace(int clock, Pace pace) {
  PacedClock& paced = paced_clocks[clock];
  if (std::exchange(paced.pace, pace) != pace) paced.readings = 0;
  return pace.first_ns + paced.readings++ * pace.step_ns;
}

void WaitWatch::note_return() {
  returned_ns_ = now_ns();
  if (since_ns_ == 0) since_ns_ = exact_from_ns_ = left_ns_ = returned_ns_;
  if (!has_polled_ || returned_ns_ - sampled_ns_ < kMostCpuForASleepNs) return;
  sampled_ns_ = returned_ns_;
  sampled_cpu_ = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

[[gnu::noinline]] void WaitWatch::judge_gap() {
  const uint64_t before_ns = std::exchange(left_ns_, now_ns());
  exact_readings_ = exact_readings;
  const uint64_t gap_ns = left_ns_ - returned_ns_;
  const bool was_busy = gap_ns > kLongestSpinNs + cycles::take_trap_time_ns() && !has_slept(gap_ns);
  const auto spin_ns = static_cast<int64_t>((was_busy ? returned_ns_ : left_ns_) - before_ns);
  // No event earns enough for a gap, or being put off the CPU would pass for waiting.
  credit_ns_ = std::min(credit_ns_ + std::min<int64_t>(spin_ns / kSpinPerBusyTime, kLongestSpinNs), kMostCreditNs);
  if (gap_ns >= (was_busy ? kLongGapNs : kLongSleepNs)) catch_up();
  if (!was_busy) return;
  credit_ns_ -= static_cast<int64_t>(std::min(gap_ns, kLongGapNs));
  if (credit_ns_ < 0) *this = {};
}

// Without polls of MPI, a thread that sleeps between readings is sampling something, and wants their true distance.
bool WaitWatch::has_slept(uint64_t gap_ns) const {
  if (sampled_ns_ == 0 || gap_ns < kMostCpuForASleepNs) return false;
  const uint64_t cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - sampled_cpu_;
  return cpu_ns < returned_ns_ - sampled_ns_ + std::min(gap_ns / 2, kMostCpuForASleepNs);
}

}  // namespace mpirr::journal
