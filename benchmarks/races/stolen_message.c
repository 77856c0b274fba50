// 3 ranks. A wildcard may take the message that the next receive needs, and the job hangs.
#include "race.h"

int main(void) {
  int value = 0;
  start();
  if (rank == 0) {
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // the race
    MPI_Recv(&value, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else {
    work(rank == 1 ? 0 : 30);
    MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  return finish();
}
