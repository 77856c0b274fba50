// 2 ranks. Both send before they receive, which works while the library buffers.
#include "race.h"

int main(void) {
  int got;
  start();
  MPI_Send(&rank, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);  // the race
  MPI_Recv(&got, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return finish();
}
