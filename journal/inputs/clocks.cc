// Clocks and resource usage, and the waits that end at a time taken from a clock.
#include <pthread.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>

#include <algorithm>
#include <ctime>

#include "journal/core/clock.h"
#include "journal/core/crossing.h"
#include "journal/core/input.h"
#include "journal/signals/sleeps.h"

namespace mpirr::journal {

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
  MPIRR_LIBC(clock_gettime)(clock, &live);
  lead_of(told) = nanoseconds_in(live) - nanoseconds_in(told);
}

// An input that reads `clock`. `give` hands the program a paced reading in nanoseconds, and returns the result.
template <typename Out, typename Ask, typename Give>
auto take_reading(const InputRequest& request, clockid_t clock, Out* out, Ask ask, Give give) -> decltype(ask()) {
  const SafePoint point;
  const Mode mode = input_mode();
  if (mode < Mode::kRecord || clock < 0 || clock >= kMpiClock) return take_input(request, out, ask);
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(out, out != nullptr ? 1 : 0));
  if (mode == Mode::kReplay) {
    const auto answer = serve_input(request);
    if (!answer) {
      const auto result = ask();
      return runtime.copies ? record_input(request, result, result != -1 ? Bytes(bytes) : Bytes()) : result;
    }
    if (answer->result != kPacedResult) return answer->deliver(bytes);
    Pace pace;
    answer->deliver(std::as_writable_bytes(std::span(&pace, 1)));
    return give(keep_pace(clock, pace));
  }
  WaitWatch& watch = current_thread.watch;
  watch.leave_program();
  auto result = ask();
  // The functions that read one clock cut it to their own units, and must still agree.
  const auto pace = result != -1 ? find_pace(clock, watch.is_watching() ? read_clock_ns(clock) : 0) : std::nullopt;
  if (pace) result = give(keep_pace(clock, *pace));
  record_input(request, pace ? kPacedResult : result,
               pace           ? format::bytes_of(*pace)
               : result != -1 ? Bytes(bytes)
                              : Bytes());
  watch.return_from_poll(false);
  return result;
}

timespec as_timespec(int64_t ns) { return {ns / kNanosecondsPerSecond, ns % kNanosecondsPerSecond}; }

// A replayed program computes its deadlines from recorded times. The kernel would find them long past, or, on another
// machine, days ahead. A recorded one may take it for granted that its clock shows the deadline once that has passed.
class LiveDeadline {
 public:
  explicit LiveDeadline(const timespec* deadline) : deadline_(deadline) {
    constexpr time_t kNever = 4'000'000'000;
    current_thread.watch.catch_up();
    if (input_mode() != Mode::kReplay || deadline == nullptr || deadline->tv_sec > kNever) return;
    moved_ = as_timespec(std::max<int64_t>(nanoseconds_in(*deadline) + lead_of(*deadline), 0));
    deadline_ = &moved_;
  }

  [[nodiscard]] const timespec* get() const { return deadline_; }

 private:
  const timespec* deadline_;
  timespec moved_{};
};

}  // namespace

MPIRR_ENTRY(int, clock_gettime, (clockid_t clock, timespec* time)) {
  // The CPU clock of a particular process or thread has a negative id, which holds its live pid.
  const InputRequest request{InputKind::kClock, "clock_gettime", {}, static_cast<uint32_t>(std::max(clock, -1))};
  const auto ask = [&] { return MPIRR_NEXT(clock_gettime)(clock, time); };
  const int result = take_reading(request, clock, time, ask, [&](int64_t ns) { return *time = as_timespec(ns), 0; });
  if (result == 0) note_told(clock, *time);
  return result;
}

MPIRR_ENTRY(int, timespec_get, (timespec * time, int base)) {
  const auto ask = [&] { return MPIRR_NEXT(timespec_get)(time, base); };
  return take_reading({InputKind::kClock, "timespec_get"}, base == TIME_UTC ? CLOCK_REALTIME : -1, time, ask,
                      [&](int64_t ns) { return *time = as_timespec(ns), base; });
}

MPIRR_ENTRY(int, gettimeofday, (timeval * time, void* zone)) {
  const auto ask = [&] { return MPIRR_NEXT(gettimeofday)(time, zone); };
  if (zone != nullptr && input_mode() == Mode::kReplay) ask();
  const int result = take_reading({InputKind::kClock, "gettimeofday"}, time != nullptr ? CLOCK_REALTIME : -1, time, ask,
                                  [&](int64_t ns) {
                                    *time = {ns / kNanosecondsPerSecond, ns % kNanosecondsPerSecond / 1000};
                                    return 0;
                                  });
  if (result == 0 && time != nullptr) note_told(CLOCK_REALTIME, {time->tv_sec, time->tv_usec * 1000});
  return result;
}

MPIRR_ENTRY(time_t, time, (time_t * out)) {
  const SafePoint point;
  const time_t now = take_input({InputKind::kClock, "time"}, [] { return MPIRR_NEXT(time)(nullptr); });
  note_told(CLOCK_REALTIME, {now, 0});
  [[gnu::tls_model("initial-exec")]] static constinit thread_local time_t before = 0;
  if (std::exchange(before, now) != now) current_thread.watch.catch_up();
  if (out != nullptr) *out = now;
  return now;
}

MPIRR_ENTRY(clock_t, clock, ()) {
  return take_reading({InputKind::kClock, "clock"}, CLOCK_PROCESS_CPUTIME_ID, static_cast<char*>(nullptr),
                      MPIRR_NEXT(clock), [](int64_t ns) { return ns / (kNanosecondsPerSecond / CLOCKS_PER_SEC); });
}

MPIRR_ENTRY(clock_t, times, (tms * usage)) {
  const SafePoint point;
  return take_input({InputKind::kUsage, "times"}, usage, [&] { return MPIRR_NEXT(times)(usage); });
}

MPIRR_ENTRY(int, getrusage, (int who, rusage* usage)) {
  const SafePoint point;
  return take_input({InputKind::kUsage, "getrusage", {}, static_cast<uint8_t>(who)}, usage,
                    [&] { return MPIRR_NEXT(getrusage)(who, usage); });
}

MPIRR_ENTRY(int, clock_nanosleep, (clockid_t clock, int flags, const timespec* time, timespec* left)) {
  const auto wait = [&] {
    return MPIRR_NEXT(clock_nanosleep)(clock, flags, (flags & TIMER_ABSTIME) != 0 ? LiveDeadline(time).get() : time,
                                       left);
  };
  return take_sleep("clock_nanosleep", left, wait, [](int error) { return error == EINTR; });
}

MPIRR_ENTRY(int, pthread_cond_timedwait, (pthread_cond_t * condition, pthread_mutex_t* mutex, const timespec* end)) {
  return MPIRR_NEXT_VERSION(pthread_cond_timedwait, "GLIBC_2.3.2")(condition, mutex, LiveDeadline(end).get());
}

MPIRR_ENTRY(int, pthread_cond_clockwait,
            (pthread_cond_t * condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* end)) {
  return MPIRR_NEXT(pthread_cond_clockwait)(condition, mutex, clock, LiveDeadline(end).get());
}

MPIRR_ENTRY(int, sem_timedwait, (sem_t * semaphore, const timespec* end)) {
  return MPIRR_NEXT(sem_timedwait)(semaphore, LiveDeadline(end).get());
}

MPIRR_ENTRY(int, sem_clockwait, (sem_t * semaphore, clockid_t clock, const timespec* end)) {
  return MPIRR_NEXT(sem_clockwait)(semaphore, clock, LiveDeadline(end).get());
}

}  // namespace mpirr::journal
