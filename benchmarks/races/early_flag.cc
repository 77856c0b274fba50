// 1 rank, 2 threads. A thread says that its table is ready just before it is.
#include <atomic>
#include <thread>
#include <vector>

#include "race.h"

static std::atomic<bool> is_ready;
static std::vector<int>* table;

int main() {
  start();
  std::thread maker([] {
    auto* made = new std::vector<int>(8, 1);
    is_ready = true;
    table = made;  // the race
  });
  while (!is_ready) std::this_thread::yield();
  REQUIRE(table != nullptr);
  maker.join();
  return finish();
}
