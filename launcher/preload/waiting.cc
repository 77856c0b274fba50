// Lets a rank that waits for a message sleep in the kernel.
//
// MPI libraries wait by polling their sockets with a timeout of zero. rr records every such poll, millions a second,
// and meanwhile runs none of the rank's other threads. So after a number of empty polls in a row, the thread sleeps on
// all that it has been polling, and then polls on. To the library this is only a poll that took long.
//
// Everything here counts polls rather than time, because reading a clock is one more thing for rr to record.
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <span>
#include <utility>

#include "launcher/preload/control.h"
#include "launcher/preload/interpose.h"

namespace {

// Falling asleep and waking under rr costs as much as several hundred polls, and delays the peers too. But a rank that
// shares its core keeps the very peer from running that it waits for.
const unsigned kPollsBeforeSleep = getenv(mpirr::launcher::kCrowdedVariable) != nullptr ? 50 : 3000;
// Open MPI yields many times between two polls.
constexpr unsigned kMostSkippedYields = 2000;
// A thread in no blocking call may have work to do between its polls, so it only ever naps, and rarely.
constexpr unsigned kPollsBeforeNap = 4000;
// After a sleep in vain: enough for the library to look at its other sources of progress.
constexpr unsigned kPollsBetweenSleeps = 32;
// Not all progress shows on a socket: there are timers and helper threads. Each sleep is a fraction of the wait so far.
constexpr int kLongestSleepMs = 100;
constexpr int kWaitToSleepRatio = 8;

constinit std::atomic<unsigned> calls_of_all_threads;

class Waiter {
 public:
  void enter_or_leave(bool entering) {
    calls_of_all_threads.fetch_add(1, std::memory_order_relaxed);
    blocking_calls_ += entering ? 1 : -1;
    start_over();
  }

  // Whether a yield is only part of a polling loop, which will sleep if need be. After a sleep it counts, since the
  // library may have held its lock all the while, and now offers it to another thread.
  bool can_skip_yield() {
    if (blocking_calls_ > 0 && ++skipped_yields_ <= kMostSkippedYields) return true;
    skipped_yields_ = 0;
    return false;
  }

  void saw(int ready, std::span<const pollfd> sources) {
    if (ready != 0) return start_over();
    for (const pollfd& source : sources) remember(source);
    const unsigned patience = blocking_calls_ <= 0 ? kPollsBeforeNap
                              : slept_ms_ > 0      ? kPollsBetweenSleeps
                                                   : kPollsBeforeSleep;
    skipped_yields_ = 0;
    if (++empty_polls_ > patience) sleep();
  }

 private:
  void start_over() {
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

  void sleep() {
    const int saved_errno = errno;
    // Other threads that use MPI wait for the library's lock while this one sleeps.
    const unsigned calls = calls_of_all_threads.load(std::memory_order_relaxed);
    if (std::exchange(calls_at_last_sleep_, calls) != calls) slept_ms_ = 0;
    const bool may_sleep_long = blocking_calls_ > 0 && has_all_sources_;
    const int limit_ms = may_sleep_long ? std::clamp(slept_ms_ / kWaitToSleepRatio, 1, kLongestSleepMs) : 1;
    const int slept_before = slept_ms_;
    const bool woken = poll(sources_.data(), source_count_, limit_ms) != 0;
    start_over();
    if (!woken) slept_ms_ = std::min(slept_before + limit_ms, kLongestSleepMs * kWaitToSleepRatio);
    skipped_yields_ = kMostSkippedYields;
    errno = saved_errno;
  }

  int blocking_calls_ = 0;
  unsigned empty_polls_ = 0;
  unsigned skipped_yields_ = 0;
  unsigned calls_at_last_sleep_ = 0;
  int slept_ms_ = 0;
  std::array<pollfd, 64> sources_{};
  size_t source_count_ = 0;
  bool has_all_sources_ = true;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Waiter waiter;

}  // namespace

// The journal calls this around each MPI call that may block.
ISOLATION_EXPORT void mpirr_blocking_call(int entering) { waiter.enter_or_leave(entering != 0); }

ISOLATION_EXPORT int epoll_wait(int fd, epoll_event* events, int capacity, int timeout) {
  ISOLATION_NEXT(epoll_wait);
  const int ready = next(fd, events, capacity, timeout);
  const pollfd source{fd, POLLIN};
  if (timeout == 0) waiter.saw(ready, {&source, 1});
  return ready;
}

ISOLATION_EXPORT int poll(pollfd* sources, nfds_t count, int timeout) {
  ISOLATION_NEXT(poll);
  const int ready = next(sources, count, timeout);
  if (timeout == 0) waiter.saw(ready, {sources, count});
  return ready;
}

// MPICH 5 and Open MPI yield after each empty poll, and each yield stops in rr: 271 us of latency instead of 14.
ISOLATION_EXPORT int sched_yield() {
  ISOLATION_NEXT(sched_yield);
  return waiter.can_skip_yield() ? 0 : next();
}
