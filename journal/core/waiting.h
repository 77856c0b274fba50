// A thread that waits in a loop of polls and clock readings would fill the journal with the readings, which are all
// that differs from turn to turn. So while it waits, it is given the same reading for a while, and the journal counts
// repetitions. A replay needs nothing of this: it gives the program what it was given.
//
// A reading is never older than a sixteenth of the wait so far, nor than 10 ms for each place that reads a clock. It
// is exact as soon as the thread has achieved something or has computed, and no clock goes back for any thread.
#pragma once

#include <cstdint>
#include <span>

namespace mpirr::journal {

// Tells waiting from computing by the time that a thread spends in the program's code, between its events.
class WaitWatch {
 public:
  // Around each MPI call and clock reading of a recorded thread.
  void leave_program() {
    if (returned_ns_ != 0) judge_gap();
  }
  void return_from_poll(bool asked_mpi_in_vain) {
    has_polled_ |= asked_mpi_in_vain;
    if (clocks_ != 0 && ++events_ >= kUnwatchedEvents) note_return();
  }
  void return_with_progress() {
    if (clocks_ != 0) *this = {};
  }

  // Between those. Replaces a fresh reading by an earlier one, if the thread waits. `clock` names it in the process.
  void steady(uint64_t clock, const void* site, std::span<std::byte> reading);

 private:
  // Code that times its calls should not pay for the watch.
  static constexpr uint64_t kUnwatchedEvents = 16;

  void judge_gap();
  void note_return();
  [[nodiscard]] bool has_slept(uint64_t gap_ns) const;

  uint64_t clocks_ = 0;  // A bit for each place that has read one, by its hash.
  uint64_t events_ = 0;
  bool has_polled_ = false;

  // These are set while it is watched.
  uint64_t since_ns_ = 0;
  uint64_t returned_ns_ = 0;
  uint64_t left_ns_ = 0;
  uint64_t computed_until_ns_ = 0;
  int64_t credit_ns_ = 0;     // Spinning earns it, and computing uses it up.
  uint64_t sampled_ns_ = 0;   // When its CPU time was last asked, or 0,
  uint64_t sampled_cpu_ = 0;  // and what that was.
  uint64_t outside_readings_ = 0;
};

}  // namespace mpirr::journal
