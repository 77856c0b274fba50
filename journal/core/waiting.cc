#include "journal/core/waiting.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <string>

#include "format/forgetful_map.h"
#include "journal/core/recorder.h"

namespace mpirr::journal {
namespace {

constexpr uint64_t kShareOfWait = 16;
// A new reading takes about 40 bytes.
constexpr uint64_t kOldestReadingNs = 10'000'000;
constexpr uint64_t kReadingAgeWorthANoteNs = 1'000'000;

// A longer gap between two events is computing, or an interrupt. A waiting thread has an eighth of that at most.
constexpr uint64_t kLongestSpinNs = 5'000;
constexpr int64_t kSpinPerBusyTime = 8;
constexpr int64_t kMostCreditNs = 500'000;
// A gap of this length is timed exactly, but counts as no longer: a virtual machine loses its CPU now and then.
constexpr uint64_t kLongGapNs = 100'000;
constexpr uint64_t kMostCpuForASleepNs = 50'000;

// All threads get the same one, or a clock could go back between them. Guarded by the journal's lock.
struct HeldReading {
  std::string bytes;
  uint64_t taken_ns;
  uint64_t outside_readings;
};
format::ForgetfulMap<HeldReading>* held_readings = nullptr;

// Counts those of threads that are not watched, each of which outdates what is held.
constinit std::atomic<uint64_t> outside_readings;

}  // namespace

void WaitWatch::steady(uint64_t clock, const void* site, std::span<std::byte> reading) {
  clock *= format::kGoldenRatio;
  clocks_ |= uint64_t{1} << ((clock ^ reinterpret_cast<uintptr_t>(site)) * format::kGoldenRatio >> 58);
  if (returned_ns_ == 0) return static_cast<void>(outside_readings.fetch_add(1));

  const uint64_t age_ns = std::min((left_ns_ - since_ns_) / kShareOfWait, std::popcount(clocks_) * kOldestReadingNs);
  const uint64_t oldest_ns = std::max(left_ns_ - age_ns, computed_until_ns_);
  const Unnoticed unnoticed;
  runtime.recorder->write([&](format::JournalWriter& writer) {
    if (held_readings == nullptr) held_readings = new format::ForgetfulMap<HeldReading>;
    const auto [held, is_known] = held_readings->find(clock);
    if (is_known && held.taken_ns >= oldest_ns && held.outside_readings == outside_readings) {
      format::store_bytes(reading.data(), format::text_bytes(held.bytes));
    } else if (!is_known || held.taken_ns < left_ns_) {
      held.bytes = format::as_text(reading);
      held.taken_ns = now_ns();
      held.outside_readings = outside_readings_;
    }
    if (static bool is_noted = false; age_ns >= kReadingAgeWorthANoteNs && !std::exchange(is_noted, true)) {
      writer.append_note("it waited in a loop that reads the clock, which advanced in steps meanwhile");
    }
  });
}

void WaitWatch::note_return() {
  returned_ns_ = now_ns();
  if (since_ns_ == 0) since_ns_ = computed_until_ns_ = left_ns_ = returned_ns_;
  if (!has_polled_ || returned_ns_ - sampled_ns_ < kMostCpuForASleepNs) return;
  sampled_ns_ = returned_ns_;
  sampled_cpu_ = read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

[[gnu::noinline]] void WaitWatch::judge_gap() {
  const uint64_t before_ns = std::exchange(left_ns_, now_ns());
  outside_readings_ = outside_readings;
  const uint64_t gap_ns = left_ns_ - returned_ns_;
  const bool was_busy = gap_ns > kLongestSpinNs && !has_slept(gap_ns);
  const auto spin_ns = static_cast<int64_t>((was_busy ? returned_ns_ : left_ns_) - before_ns);
  // No event earns enough for a gap, or being put off the CPU would pass for waiting.
  credit_ns_ = std::min(credit_ns_ + std::min<int64_t>(spin_ns / kSpinPerBusyTime, kLongestSpinNs), kMostCreditNs);
  if (!was_busy) return;
  if (gap_ns >= kLongGapNs) computed_until_ns_ = left_ns_;
  credit_ns_ -= static_cast<int64_t>(std::min(gap_ns, kLongGapNs));
  if (credit_ns_ < 0) *this = {};
}

// Without polls of MPI, a thread that sleeps between readings is sampling something, and will divide by their distance.
bool WaitWatch::has_slept(uint64_t gap_ns) const {
  if (sampled_ns_ == 0 || gap_ns < kMostCpuForASleepNs) return false;
  const uint64_t cpu_ns = read_clock_ns(CLOCK_THREAD_CPUTIME_ID) - sampled_cpu_;
  return cpu_ns < returned_ns_ - sampled_ns_ + std::min(gap_ns / 2, kMostCpuForASleepNs);
}

}  // namespace mpirr::journal
