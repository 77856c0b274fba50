// Each rank prints its pid, the clock, and the order in which its peers' messages arrived.
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

long last_received;

static void received(int source, long value) {
  last_received = value;
  printf("from %d: %ld\n", source, value);
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("rank %d of %d has pid %d\n", rank, size, getpid());
  for (int round = 0; round < 4; ++round) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    long value = now.tv_nsec + 1;
    MPI_Request sends[size];
    for (int peer = 0; peer < size; ++peer) MPI_Isend(&value, 1, MPI_LONG, peer, round, MPI_COMM_WORLD, &sends[peer]);
    for (int count = 0; count < size; ++count) {
      long theirs;
      MPI_Status status;
      MPI_Recv(&theirs, 1, MPI_LONG, MPI_ANY_SOURCE, round, MPI_COMM_WORLD, &status);
      received(status.MPI_SOURCE, theirs);
    }
    MPI_Waitall(size, sends, MPI_STATUSES_IGNORE);
  }
  MPI_Finalize();
  return 0;
}
