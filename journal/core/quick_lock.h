// For the locks that every MPI call takes, nearly always uncontended. std::recursive_mutex would cost twice the atomic
// operations and two calls into libc each time.
#pragma once

#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

namespace mpirr::journal {

// Recursive, since the library may free datatypes or raise errors in what we ask of it.
class QuickLock {
 public:
  void lock() {
    const void* self = __builtin_thread_pointer();
    if (owner_.load(std::memory_order_relaxed) != self && !try_take(self)) wait(self);
    ++depth_;
  }

  void unlock() {
    if (--depth_ == 0) owner_.store(nullptr, std::memory_order_release);
  }

 private:
  bool try_take(const void* self) {
    const void* nobody = nullptr;
    return owner_.compare_exchange_strong(nobody, self, std::memory_order_acquire);
  }

  // Under rr without counters, the owner runs only when this thread makes a system call. The nap is made by number,
  // as a thread can be cancelled in nanosleep.
  [[gnu::noinline]] void wait(const void* self) {
    constexpr int kYields = 100;
    constexpr timespec kNap = {0, 50'000};
    const int saved_errno = errno;
    for (int round = 0; !try_take(self); round += round < kYields) {
      round < kYields ? sched_yield() : syscall(SYS_nanosleep, &kNap, nullptr);
    }
    errno = saved_errno;
  }

  std::atomic<const void*> owner_ = nullptr;
  int depth_ = 0;
};

}  // namespace mpirr::journal
