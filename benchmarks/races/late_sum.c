// 1 rank, 2 threads. In the second of two regions, each thread adds to a total at the end of its long loop.
#include "race.h"

enum { kItems = 1000000 };

static double items[kItems];
static double total;

static void add_to_total(double part) { total = total + part; }  // the race

int main(void) {
  start();
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < kItems; ++i) items[i] = 1;
  MPI_Barrier(MPI_COMM_WORLD);
#pragma omp parallel num_threads(2)
  {
    double part = 0;
#pragma omp for nowait
    for (int i = 0; i < kItems; ++i) part += items[i];
    add_to_total(part);
  }
  REQUIRE(total == kItems);
  return finish();
}
