// Lets a rank that waits for a message sleep in the kernel, and has its threads take turns.
//
// MPI libraries wait by polling their sockets with a timeout of zero. rr records every such poll, millions a second,
// and meanwhile runs none of the rank's other threads. So after a number of empty polls in a row, the thread sleeps on
// all that it has been polling, and then polls on. To the library this is only a poll that took long.
//
// Without counters, rr runs a thread until it blocks or yields. So one that is kept busy yields now and then.
//
// A thread pauses only where it holds the fewest mutexes. MPICH 4.0.2 and MVAPICH 4.1 poll under the lock that all
// calls need, and take it again with no yield between, so no other thread would ever find it free.
//
// Everything here counts polls rather than time, because reading a clock is one more thing for rr to record.
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <span>
#include <utility>

#include "base/interpose.h"
#include "launcher/preload/control.h"

// Open MPI's, if the program is linked with it.
extern "C" [[gnu::weak, gnu::visibility("default")]] uint64_t (*opal_timer_base_get_cycles)();
extern "C" [[gnu::weak, gnu::visibility("default")]] uint64_t opal_timer_base_get_freq();

namespace {

// Falling asleep and waking under rr costs as much as several hundred polls, and delays the peers too. But a rank that
// shares its core keeps the very peer from running that it waits for.
const unsigned kPollsBeforeSleep = getenv(mpirr::launcher::kCrowdedVariable) != nullptr ? 50 : 3000;
// Open MPI yields many times between two polls.
constexpr unsigned kMostSkippedYields = 2000;
// It also yields in each MPI_Test that fails. But that could be the program's own yield, so some must count.
constexpr unsigned kTestsPerYield = 128;
// A thread in no blocking call may have work to do between its polls, so it only ever naps, and rarely.
constexpr unsigned kPollsBeforeNap = 4000;
// After a sleep in vain: enough for the library to look at its other sources of progress.
constexpr unsigned kPollsBetweenSleeps = 32;
// Not all progress shows on a socket: there are timers and helper threads. Each sleep is a fraction of the wait so far.
constexpr int kLongestSleepMs = 100;
constexpr int kWaitToSleepRatio = 8;

// A step is a poll or a use of a mutex. A turn takes a millisecond at least, and a yield under rr a thirtieth of that.
constexpr unsigned kStepsPerTurn = 65536;
constexpr unsigned kStepsPerCall = 512;
// For a thread that has taken a mutex to keep, and will not come back to its fewest.
constexpr unsigned kMostStepsOverdue = 256;

constinit std::atomic<unsigned> calls_of_all_threads;

class Waiter {
 public:
  void enter_or_leave(bool entering) {
    calls_of_all_threads.fetch_add(1, std::memory_order_relaxed);
    blocking_calls_ += entering ? 1 : -1;
    start_over();
    if (entering) step(kStepsPerCall);
  }

  void took_mutex() { ++mutexes_; }

  void released_mutex() {
    fewest_mutexes_ = std::min(fewest_mutexes_, --mutexes_);
    step();
  }

  void step(unsigned count = 1) {
    steps_ += count;
    if (!is_idle_ && steps_ < kStepsPerTurn) return;
    if (mutexes_ > fewest_mutexes_ && ++steps_overdue_ < kMostStepsOverdue) return;
    steps_ = steps_overdue_ = 0;
    fewest_mutexes_ = mutexes_;
    pause();
  }

  // Whether a yield is only part of a polling loop, which will sleep if need be. After a sleep it counts, since the
  // library may have held its lock all the while, and now offers it to another thread.
  bool can_skip_yield() {
    if (std::exchange(has_polled_in_vain_, false) && blocking_calls_ <= 0) return ++failed_tests_ % kTestsPerYield != 0;
    if (blocking_calls_ > 0 && ++skipped_yields_ <= kMostSkippedYields) return true;
    skipped_yields_ = 0;
    return false;
  }

  void saw(int ready, std::span<const pollfd> sources) {
    ready != 0 ? start_over() : saw_nothing(sources);
    step();
  }

 private:
  void saw_nothing(std::span<const pollfd> sources) {
    for (const pollfd& source : sources) remember(source);
    const unsigned patience = blocking_calls_ <= 0 ? kPollsBeforeNap
                              : slept_ms_ > 0      ? kPollsBetweenSleeps
                                                   : kPollsBeforeSleep;
    skipped_yields_ = 0;
    has_polled_in_vain_ = true;
    is_idle_ = ++empty_polls_ > patience;
  }

  void start_over() {
    is_idle_ = has_polled_in_vain_ = false;
    empty_polls_ = 0;
    skipped_yields_ = 0;
    slept_ms_ = 0;
    source_count_ = 0;
    has_all_sources_ = true;
  }

  void remember(const pollfd& source) {
    const std::span known(sources_.data(), source_count_);
    if (const auto same = std::ranges::find(known, source.fd, &pollfd::fd); same != known.end()) {
      same->events |= source.events;
    } else if (source_count_ < sources_.size()) {
      sources_[source_count_++] = source;
    } else {
      has_all_sources_ = false;
    }
  }

  // Its system calls are made by number: they are none of the program's inputs, and no place to cancel a thread.
  [[gnu::noinline]] void pause() {
    const int saved_errno = errno;
    is_idle_ ? sleep() : static_cast<void>(syscall(SYS_sched_yield));
    errno = saved_errno;
  }

  void sleep() {
    // Another thread that uses MPI may take this one's message off the socket, or wait for a lock that is no mutex.
    const unsigned calls = calls_of_all_threads.load(std::memory_order_relaxed);
    if (std::exchange(calls_at_last_sleep_, calls) != calls) slept_ms_ = 0;
    const bool may_sleep_long = blocking_calls_ > 0 && has_all_sources_;
    const int limit_ms = may_sleep_long ? std::clamp(slept_ms_ / kWaitToSleepRatio, 1, kLongestSleepMs) : 1;
    const int slept_before = slept_ms_;
    const bool woken = syscall(SYS_poll, sources_.data(), source_count_, limit_ms) != 0;
    start_over();
    if (!woken) slept_ms_ = std::min(slept_before + limit_ms, kLongestSleepMs * kWaitToSleepRatio);
    skipped_yields_ = kMostSkippedYields;
  }

  int blocking_calls_ = 0;
  int64_t mutexes_ = 0;
  int64_t fewest_mutexes_ = 0;  // Since the last pause.
  unsigned steps_ = 0;
  unsigned steps_overdue_ = 0;
  bool is_idle_ = false;
  unsigned empty_polls_ = 0;
  unsigned skipped_yields_ = 0;
  bool has_polled_in_vain_ = false;  // Since the last yield.
  unsigned failed_tests_ = 0;
  unsigned calls_at_last_sleep_ = 0;
  int slept_ms_ = 0;
  std::array<pollfd, 64> sources_{};
  size_t source_count_ = 0;
  bool has_all_sources_ = true;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Waiter waiter;

// Open MPI 4.1 and 5.0 time each poll with rdtsc, and have no setting for it. rr has the kernel allow and then forbid
// that instruction each time, which takes longer than the poll.
const bool kReplacesTimer = &opal_timer_base_get_cycles != nullptr && getenv("RUNNING_UNDER_RR") != nullptr;

uint64_t cycles_by_clock() {
  timespec now{};
  syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
  const uint64_t per_second = opal_timer_base_get_freq();
  return now.tv_sec * per_second + now.tv_nsec * per_second / 1'000'000'000;
}

}  // namespace

// The journal calls this around each MPI call that may block.
MPIRR_EXPORT void mpirr_blocking_call(int entering) {
  if (kReplacesTimer) opal_timer_base_get_cycles = cycles_by_clock;  // Not just once, as MPI_Init sets it.
  waiter.enter_or_leave(entering != 0);
}

// A poll that cannot block is made by number, for the reason in sockets.cc.
MPIRR_INTERPOSE(int, epoll_wait, (int fd, epoll_event* events, int capacity, int timeout)) {
  if (timeout != 0) return MPIRR_NEXT(epoll_wait)(fd, events, capacity, timeout);
  pthread_testcancel();
  const auto ready = static_cast<int>(syscall(SYS_epoll_wait, fd, events, capacity, 0));
  const pollfd source{fd, POLLIN};
  waiter.saw(ready, {&source, 1});
  return ready;
}

MPIRR_INTERPOSE(int, poll, (pollfd * sources, nfds_t count, int timeout)) {
  if (timeout != 0) return MPIRR_NEXT(poll)(sources, count, timeout);
  pthread_testcancel();
  const auto ready = static_cast<int>(syscall(SYS_poll, sources, count, 0));
  waiter.saw(ready, {sources, count});
  return ready;
}

// MPICH 5 and Open MPI yield after each empty poll, and each yield stops in rr: 271 us of latency instead of 14.
MPIRR_INTERPOSE(int, sched_yield, ()) { return waiter.can_skip_yield() ? 0 : MPIRR_NEXT(sched_yield)(); }

MPIRR_INTERPOSE(int, pthread_mutex_lock, (pthread_mutex_t * mutex)) {
  waiter.took_mutex();  // Beforehand, so that no frame of ours is on the stack of a thread that waits here.
  return MPIRR_NEXT(pthread_mutex_lock)(mutex);
}

MPIRR_INTERPOSE(int, pthread_mutex_trylock, (pthread_mutex_t * mutex)) {
  const int error = MPIRR_NEXT(pthread_mutex_trylock)(mutex);
  error == 0 ? waiter.took_mutex() : waiter.step();
  return error;
}

MPIRR_INTERPOSE(int, pthread_mutex_unlock, (pthread_mutex_t * mutex)) {
  const int error = MPIRR_NEXT(pthread_mutex_unlock)(mutex);
  waiter.released_mutex();
  return error;
}
