// steady STEPS RESULT: the ranks pass around 100 kB that do not compress in each step. Then each writes 1 MiB.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kWords = 12500 };

int main(int argc, char** argv) {
  static unsigned long own[kWords], other[kWords];
  static char result[1 << 20];
  unsigned long state = getpid();
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (int step = 0; step < atoi(argv[1]); ++step) {
    for (int i = 0; i < kWords; ++i) {
      state = state * 6364136223846793005UL + 1;
      own[i] = state ^ state >> 32;
    }
    MPI_Sendrecv(own, kWords, MPI_UNSIGNED_LONG, (rank + 1) % size, 0, other, kWords, MPI_UNSIGNED_LONG,
                 (rank + size - 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("step %d: %lx\n", step, other[7]);
    fflush(stdout);
  }
  char name[4096];
  snprintf(name, sizeof name, "%s.%d", argv[2], rank);
  FILE* file = fopen(name, "w");
  if (file == NULL || fwrite(result, sizeof result, 1, file) != 1 || fclose(file) != 0) {
    perror(name);
    MPI_Abort(MPI_COMM_WORLD, 9);
  }
  printf("done\n");
  MPI_Finalize();
  return 0;
}
