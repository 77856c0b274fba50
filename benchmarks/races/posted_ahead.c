// 3 ranks. Wildcards that are posted before a barrier are taken to be filled in the order of the ranks.
#include "race.h"

int main(void) {
  int values[2];
  MPI_Request requests[2];
  start();
  for (int i = 0; rank == 0 && i < 2; ++i)
    MPI_Irecv(&values[i], 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[i]);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    REQUIRE(values[0] == 1);
  } else {
    work(rank == 1 ? 0 : 30);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);  // the race
  }
  return finish();
}
