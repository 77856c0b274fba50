// 1 rank, 2 threads. A histogram is counted up without a reduction.
#include "race.h"

enum { kItems = 2000000 };

long bins[4];

int main(void) {
  start();
  for (long step = 1; step <= 5; ++step) {
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < kItems; ++i) ++bins[i % 4];  // the race
    long total = bins[0] + bins[1] + bins[2] + bins[3];
    MPI_Allreduce(MPI_IN_PLACE, &total, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    REQUIRE(total == step * kItems * size);
  }
  return finish();
}
