// After some traffic, rank 1 ends as the argument says, while the others wait for it.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int is(const char* way, const char* name) { return strcmp(way, name) == 0; }

int main(int argc, char** argv) {
  const char* way = argv[1];
  int rank, pid = getpid(), sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(&pid, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d has pid %d, and all have %d\n", rank, pid, sum);
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);

  if (rank == 1) {
    if (is(way, "segv")) *(volatile int*)NULL = 1;
    if (is(way, "abort")) abort();
    if (is(way, "mpi-abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (is(way, "exit")) exit(3);
    if (is(way, "late")) {
      int found;
      for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.5;) {
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
      }
      usleep(300000);
    }
  }
  if (!is(way, "late")) {
    fprintf(stderr, "rank %d waits as pid %d\n", rank, pid);
    for (volatile long step = 0; rank == 1 && is(way, "spin");) step = step + 1;
    MPI_Recv(&sum, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Finalize();
  return 0;
}
