// 3 ranks. Rank 1 sends its result, and then has rank 2 tell rank 0 to stop. MPI does not order those two messages.
#include "race.h"

enum { kResult, kStop };

int main(void) {
  int result = 0;
  start();
  if (rank == 1) {
    result = 42;
    MPI_Send(&result, 1, MPI_INT, 0, kResult, MPI_COMM_WORLD);
    work(30);
    MPI_Send(NULL, 0, MPI_INT, 2, kStop, MPI_COMM_WORLD);
  } else if (rank == 2) {
    MPI_Recv(NULL, 0, MPI_INT, 1, kStop, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Send(NULL, 0, MPI_INT, 0, kStop, MPI_COMM_WORLD);
  } else {
    for (MPI_Status status = {.MPI_TAG = kResult}; status.MPI_TAG != kStop;) {
      int found = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, &status);  // the race
      if (!found) status.MPI_TAG = kResult;
      if (found) MPI_Recv(&result, 1, MPI_INT, status.MPI_SOURCE, status.MPI_TAG, MPI_COMM_WORLD, &status);
    }
    REQUIRE(result == 42);
  }
  return finish();
}
