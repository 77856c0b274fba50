// 3 ranks. A farm whose results may come in any order, except for the last two.
#include "race.h"

enum { kRounds = 20 };

static int take_result(void) {
  MPI_Status status;
  int value;
  MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);  // the race
  return status.MPI_SOURCE;
}

int main(void) {
  start();
  for (int round = 1; round <= kRounds; ++round) {
    if (rank == 0) {
      const int first = take_result();
      take_result();
      REQUIRE(round < kRounds || first == 1);
    } else {
      work(rank == 1 ? 0 : round < kRounds ? 1 : 30);
      MPI_Send(&round, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  return finish();
}
