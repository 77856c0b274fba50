// Reads the files that it is given, calls a library of its own, and prints what differs from run to run.
// Built with -DLIBRARY, it is that library. With CRASH in the environment, rank 1 crashes in there.
#include <stdio.h>
#include <stdlib.h>

long mix(long sum, int crash);

#ifdef LIBRARY

long mix(long sum, int crash) {
  if (crash) *(volatile int*)NULL = 1;  // @crash
  return 3 * sum;
}

#else

#include <mpi.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank;
  long pid = getpid(), sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 1; i < argc; ++i) {
    char line[80];
    FILE* input = fopen(argv[i], "r");
    printf("read %s", input && fgets(line, sizeof line, input) ? line : "nothing\n");
    if (input) fclose(input);
  }
  MPI_Allreduce(&pid, &sum, 1, MPI_LONG, MPI_BXOR, MPI_COMM_WORLD);
  printf("rank %d has %ld in %s\n", rank, mix(sum, 0), getenv("UNITS") ? getenv("UNITS") : "no units");
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
  mix(sum, rank == 1 && getenv("CRASH"));
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}

#endif
