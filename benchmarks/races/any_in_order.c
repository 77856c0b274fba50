// 3 ranks. MPI_Waitany is taken to complete the header before the body.
#include "race.h"

int main(void) {
  start();
  if (rank == 0) {
    int parts[2], has_header = 0;
    MPI_Request requests[2];
    for (int i = 0; i < 2; ++i) MPI_Irecv(&parts[i], 1, MPI_INT, i + 1, 0, MPI_COMM_WORLD, &requests[i]);
    for (int i = 0, which; i < 2; ++i) {
      MPI_Waitany(2, requests, &which, MPI_STATUS_IGNORE);  // the race
      has_header |= which == 0;
      REQUIRE(has_header);
    }
  } else {
    work(rank == 1 ? 10 : 40);
    MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  }
  return finish();
}
