// 2 ranks. A send buffer is filled anew before its request is complete.
#include "race.h"

int main(void) {
  start();
  for (int step = 0, value = 0; step < 10; ++step) {
    if (rank == 0) {
      MPI_Request request;
      MPI_Isend(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);  // the race
      ++value;
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      REQUIRE(value == step);
    }
  }
  return finish();
}
