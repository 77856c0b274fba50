// 1 rank, 2 threads. Tasks append to one list.
#include "race.h"

enum { kTasks = 40 };

static int list[kTasks];
static int length;

static void append(int value) {
  const int end = length;
  list[end] = value;  // the race
  length = end + 1;
}

int main(void) {
  start();
#pragma omp parallel num_threads(2)
#pragma omp single
  for (int i = 0; i < kTasks; ++i) {
#pragma omp task
    append(i);
  }
  REQUIRE(length == kTasks);
  return finish();
}
