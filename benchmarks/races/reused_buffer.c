// 2 ranks. A column is filled anew before the request that sends it is complete.
#include "race.h"

int main(void) {
  int grid[2][2] = {{0}};
  MPI_Datatype column;
  start();
  MPI_Type_vector(2, 1, 2, MPI_INT, &column);
  MPI_Type_commit(&column);
  for (int step = 0; step < 10; ++step) {
    if (rank == 0) {
      MPI_Request request;
      MPI_Isend(grid, 1, column, 1, 0, MPI_COMM_WORLD, &request);  // the race
      ++grid[1][0];
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
      MPI_Recv(grid, 1, column, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      REQUIRE(grid[1][0] == step);
    }
  }
  return finish();
}
