// 2 ranks. MPI_Reduce is taken to hold every rank until the root has written a file.
#include "race.h"

int main(void) {
  int sum;
  unlink("ready");  // Of an earlier run.
  start();
  if (rank == 0) fclose(fopen("ready", "w"));
  work(rank == 0 ? 0 : 30);
  MPI_Reduce(&rank, &sum, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  REQUIRE(rank == 0 || unlink("ready") == 0);
  return finish();
}
