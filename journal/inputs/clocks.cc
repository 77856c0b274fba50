// Clocks and resource usage, and the waits that end at a time taken from a clock.
#include <pthread.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#include <algorithm>
#include <ctime>

#include "base/interpose.h"
#include "format/journal_checksum.h"
#include "journal/core/input.h"

namespace mpirr::journal {

MPIRR_EXPORT int mpirr_clock_gettime(clockid_t clock, timespec* time) __asm__("clock_gettime");

namespace {

constexpr int64_t kNanosecondsPerSecond = 1'000'000'000;

// How far the live clocks are ahead of what this thread was last told: the calendar's, and the one since boot.
[[gnu::tls_model("initial-exec")]] constinit thread_local std::array<int64_t, 2> clock_lead_ns{};

int64_t nanoseconds_in(const timespec& time) { return time.tv_sec * kNanosecondsPerSecond + time.tv_nsec; }

// A condition variable does not tell its clock, but no machine has been up since 1985.
int64_t& lead_of(const timespec& time) { return clock_lead_ns[time.tv_sec > 500'000'000 ? 0 : 1]; }

void note_told(clockid_t clock, const timespec& told) {
  timespec live{};
  if (input_mode() != Mode::kReplay || (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC)) return;
  MPIRR_NEXT(clock_gettime)(clock, &live);
  lead_of(told) = nanoseconds_in(live) - nanoseconds_in(told);
}

// Takes an input that moves all the time, and is held steady for a thread that waits.
template <typename Out, typename Ask>
auto take_reading(const InputRequest& request, Out* out, Ask ask, bool is_per_thread = false) {
  if (input_mode() != Mode::kRecord) return take_input(request, out, ask);
  WaitWatch& watch = current_thread.watch;
  watch.leave_program();
  const auto result = take_input(request, out, [&] {
    struct {
      int64_t result;
      Out out;
    } reading{ask(), {}};
    if (reading.result == -1) return decltype(ask()){-1};
    if (out != nullptr) reading.out = *out;
    const uint64_t owner = is_per_thread ? current_thread.journal.ordinal() : 0;
    watch.steady(
        format::checksum(format::text_bytes(request.function), request.argument << 32 | owner << 1 | (out != nullptr)),
        nullptr, std::as_writable_bytes(std::span(&reading, 1)));
    if (out != nullptr) *out = reading.out;
    return static_cast<decltype(ask())>(reading.result);
  });
  watch.return_from_poll(false);
  return result;
}

constexpr char* kNoData = nullptr;

// A replayed program computes its deadlines from recorded times. The kernel would find them long past, or, on another
// machine, days ahead.
class LiveDeadline {
 public:
  explicit LiveDeadline(const timespec* deadline) : deadline_(deadline) {
    constexpr time_t kNever = 4'000'000'000;
    if (input_mode() != Mode::kReplay || deadline == nullptr || deadline->tv_sec > kNever) return;
    const int64_t live_ns = std::max<int64_t>(nanoseconds_in(*deadline) + lead_of(*deadline), 0);
    moved_ = {live_ns / kNanosecondsPerSecond, live_ns % kNanosecondsPerSecond};
    deadline_ = &moved_;
  }

  [[nodiscard]] const timespec* get() const { return deadline_; }

 private:
  const timespec* deadline_;
  timespec moved_{};
};

}  // namespace

int mpirr_clock_gettime(clockid_t clock, timespec* time) {
  // The CPU clock of a particular process or thread has a negative id, which holds its live pid.
  const InputRequest request{InputKind::kClock, "clock_gettime", {}, static_cast<uint32_t>(std::max(clock, -1))};
  const auto ask = [&] { return MPIRR_NEXT(clock_gettime)(clock, time); };
  const int result =
      clock < 0 ? take_input(request, time, ask) : take_reading(request, time, ask, clock == CLOCK_THREAD_CPUTIME_ID);
  if (result == 0) note_told(clock, *time);
  return result;
}

MPIRR_INTERPOSE(int, timespec_get, (timespec * time, int base)) {
  return take_reading({InputKind::kClock, "timespec_get"}, time, [&] { return MPIRR_NEXT(timespec_get)(time, base); });
}

MPIRR_INTERPOSE(int, gettimeofday, (timeval * time, void* zone)) {
  const auto ask = [&] { return MPIRR_NEXT(gettimeofday)(time, zone); };
  if (zone != nullptr && input_mode() == Mode::kReplay) ask();
  const int result = take_reading({InputKind::kClock, "gettimeofday"}, time, ask);
  if (result == 0 && time != nullptr) note_told(CLOCK_REALTIME, {time->tv_sec, time->tv_usec * 1000});
  return result;
}

MPIRR_INTERPOSE(time_t, time, (time_t * out)) {
  const time_t now = take_input({InputKind::kClock, "time"}, [] { return MPIRR_NEXT(time)(nullptr); });
  note_told(CLOCK_REALTIME, {now, 0});
  if (out != nullptr) *out = now;
  return now;
}

MPIRR_INTERPOSE(clock_t, clock, ()) { return take_reading({InputKind::kClock, "clock"}, kNoData, MPIRR_NEXT(clock)); }

MPIRR_INTERPOSE(clock_t, times, (tms * usage)) {
  return take_reading({InputKind::kUsage, "times"}, usage, [&] { return MPIRR_NEXT(times)(usage); });
}

MPIRR_INTERPOSE(int, getrusage, (int who, rusage* usage)) {
  return take_reading(
      {InputKind::kUsage, "getrusage", {}, static_cast<uint8_t>(who)}, usage,
      [&] { return MPIRR_NEXT(getrusage)(who, usage); }, who == RUSAGE_THREAD);
}

MPIRR_INTERPOSE(int, clock_nanosleep, (clockid_t clock, int flags, const timespec* time, timespec* left)) {
  const LiveDeadline deadline(time);
  return MPIRR_NEXT(clock_nanosleep)(clock, flags, (flags & TIMER_ABSTIME) != 0 ? deadline.get() : time, left);
}

MPIRR_INTERPOSE(int, pthread_cond_timedwait,
                (pthread_cond_t * condition, pthread_mutex_t* mutex, const timespec* end)) {
  return MPIRR_NEXT_VERSION(pthread_cond_timedwait, "GLIBC_2.3.2")(condition, mutex, LiveDeadline(end).get());
}

MPIRR_INTERPOSE(int, pthread_cond_clockwait,
                (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* end)) {
  return MPIRR_NEXT(pthread_cond_clockwait)(condition, mutex, clock, LiveDeadline(end).get());
}

MPIRR_INTERPOSE(int, sem_timedwait, (sem_t * semaphore, const timespec* end)) {
  return MPIRR_NEXT(sem_timedwait)(semaphore, LiveDeadline(end).get());
}

MPIRR_INTERPOSE(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const timespec* end)) {
  return MPIRR_NEXT(sem_clockwait)(semaphore, clock, LiveDeadline(end).get());
}

}  // namespace mpirr::journal
