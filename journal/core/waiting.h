// A thread that waits in a loop of polls and clock readings would fill the journal with the readings, which are all
// that differs from turn to turn. So while it waits, its clocks are *paced*: each reading is the last plus a fixed
// step, and the journal counts repetitions of one answer, the pace. Holding a clock still would be simpler, but would
// stretch each of a row of short delays to the length of the hold.
//
// A paced reading is never ahead of the clock, and behind it by no more than a sixteenth of the wait so far, nor 10 ms.
// It is exact again as soon as the thread has achieved something or has computed.
#pragma once

#include <cstdint>
#include <optional>

#include "journal/core/export.h"

namespace mpirr::journal {

// Clocks go by their clockid_t, and these are the ones after those.
inline constexpr int kMpiClock = 12;
inline constexpr int kCycleClock = 13;  // Its cycles pass for nanoseconds, which only makes its lag shorter.

// In place of an input's result: its data starts with a Pace.
inline constexpr int64_t kPacedResult = -2;

struct Pace {
  int64_t first_ns = 0;
  int64_t step_ns = 0;

  bool operator==(const Pace&) const = default;
};

// While recording, after a reading of this clock: the pace that this thread is to be given instead, if it waits.
MPIRR_API std::optional<Pace> find_pace(int clock, int64_t reading_ns);
// While recording and in a replay: the thread's next reading at that pace.
MPIRR_API int64_t keep_pace(int clock, Pace pace);

// Tells waiting from computing by the time that a recorded thread spends in the program's code, between its events.
class WaitWatch {
 public:
  // Around each MPI call and clock reading.
  void leave_program() {
    if (is_watching()) judge_gap();
  }
  void return_from_poll(bool asked_mpi_in_vain) {
    has_polled_ |= asked_mpi_in_vain;
    if (has_read_clock_ && ++events_ >= kUnwatchedEvents) note_return();
  }
  void return_with_progress() {
    if (has_read_clock_) *this = {};
  }

  [[nodiscard]] bool is_watching() const { return returned_ns_ != 0; }
  // The thread has learnt in another way how late it is, so its next readings must be exact.
  void catch_up() { exact_from_ns_ = returned_ns_; }

 private:
  friend std::optional<Pace> find_pace(int clock, int64_t reading_ns);

  // Code that times its calls should not pay for the watch.
  static constexpr uint64_t kUnwatchedEvents = 16;

  void judge_gap();
  void note_return();
  [[nodiscard]] bool has_slept(uint64_t gap_ns) const;

  bool has_read_clock_ = false;
  bool has_polled_ = false;
  uint64_t events_ = 0;

  // These are set while it is watched.
  uint64_t since_ns_ = 0;
  uint64_t returned_ns_ = 0;
  uint64_t left_ns_ = 0;
  uint64_t exact_from_ns_ = 0;  // A pace that was set by then is over.
  int64_t credit_ns_ = 0;       // Spinning earns it, and computing uses it up.
  uint64_t sampled_ns_ = 0;     // When its CPU time was last asked, or 0,
  uint64_t sampled_cpu_ = 0;    // and what that was.
  uint64_t exact_readings_ = 0;
};

}  // namespace mpirr::journal
