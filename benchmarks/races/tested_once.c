// 2 ranks. One MPI_Test is taken to find a message that was sent long ago.
#include "race.h"

int main(void) {
  int value = 0, is_there = 0;
  MPI_Request request;
  start();
  if (rank == 0) MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    MPI_Test(&request, &is_there, MPI_STATUS_IGNORE);  // the race
    REQUIRE(is_there);
  }
  return finish();
}
