// 1 rank, 2 threads. Every access has the lock, but it is given up between the test and the taking.
#include <mutex>
#include <thread>
#include <vector>

#include "race.h"

static std::mutex mutex;
static std::vector<int> queue(1);

static bool has_work() {
  const std::lock_guard lock(mutex);
  return !queue.empty();
}

static void take_work() {
  if (!has_work()) return;
  const std::lock_guard lock(mutex);  // the race
  REQUIRE(!queue.empty());
  queue.pop_back();
}

int main() {
  start();
  std::thread first(take_work), second(take_work);
  first.join();
  second.join();
  return finish();
}
