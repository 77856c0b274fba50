// 2 ranks. The old halo is read after the receive for the new one has been posted.
#include "race.h"

int main(void) {
  int halo = 0;
  start();
  if (rank == 0) {
    MPI_Request request;
    MPI_Irecv(&halo, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);  // the race
    REQUIRE(*(volatile int*)&halo == 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  } else {
    work(20);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  return finish();
}
