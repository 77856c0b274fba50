// Rank 1 takes COUNT messages with MPI_Waitany, which rank 0 sends in an order of this run's own: any_order COUNT.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char** argv) {
  const int count = atoi(argv[1]);
  int* tags = calloc(count, sizeof *tags);
  MPI_Request* requests = calloc(count, sizeof *requests);
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  srand(getpid());
  for (int i = 0; i < count; ++i) {
    const int other = rand() % (i + 1);
    tags[i] = tags[other];
    tags[other] = i;
  }
  for (int i = 0; rank == 1 && i < count; ++i) MPI_Irecv(&tags[i], 1, MPI_INT, 0, i, MPI_COMM_WORLD, &requests[i]);
  MPI_Barrier(MPI_COMM_WORLD);
  unsigned trail = 0;
  for (int i = 0; i < count; ++i) {
    int index = tags[i];
    rank == 0 ? MPI_Ssend(&i, 1, MPI_INT, 1, tags[i], MPI_COMM_WORLD)
              : MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
    trail = trail * 31 + index;
  }
  printf("trail %x\n", trail);
  MPI_Finalize();
  return 0;
}
