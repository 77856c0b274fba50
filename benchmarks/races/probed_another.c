// 3 ranks. A wildcard receive is taken to get the message that a probe has just shown.
#include "race.h"

int main(void) {
  int values[2] = {0};
  start();
  work(20 * rank);
  if (rank != 0) MPI_Send(values, rank, MPI_INT, 0, 0, MPI_COMM_WORLD);
  for (int left = size - 1; rank == 0 && left > 0; --left) {
    MPI_Status shown, taken;
    MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &shown);
    MPI_Recv(values, 2, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &taken);  // the race
    REQUIRE(taken.MPI_SOURCE == shown.MPI_SOURCE);
  }
  return finish();
}
