// Threads that share only by atomics, locks and barriers, some of them spinning. It prints the order that they took.
#include <omp.h>
#include <unistd.h>

#include <atomic>
#include <cassert>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <string>
#include <thread>

namespace {

constexpr int kThreads = 3, kRounds = 20;
constexpr long kItems = 30000;

std::string order;
long plain_count;

class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true)) continue;
  }
  void unlock() { is_held_ = false; }

 private:
  std::atomic<bool> is_held_ = false;
};

template <typename Lock>
void count_under() {
  Lock lock;
  plain_count = 0;
  const auto count = [&](char name) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (int round = 0; round < kRounds; ++round) {
      const std::lock_guard guard(lock);
      ++plain_count;
      order += name;
    }
  };
  std::thread one(count, 'a'), other(count, 'b');
  one.join();
  other.join();
  assert(plain_count == 2L * kRounds);
}

void share_work() {
  long sum = 0, atomic_count = 0;
  plain_count = 0;
#pragma omp parallel num_threads(kThreads)
  {
#pragma omp for reduction(+ : sum) schedule(dynamic, 1000)
    for (long i = 0; i < kItems; ++i) sum += i;
#pragma omp single
    for (int i = 0; i < kRounds; ++i) {
#pragma omp task
      {
#pragma omp atomic
        ++atomic_count;
#pragma omp critical
        ++plain_count, order += static_cast<char>('0' + omp_get_thread_num());
      }
    }
  }
  assert(sum == kItems * (kItems - 1) / 2 && atomic_count == kRounds && plain_count == kRounds);
}

}  // namespace

int main() {
  count_under<std::mutex>();
  count_under<SpinLock>();
  share_work();
  printf("%s in process %d\n", order.c_str(), getpid());
}
