// Rank 0 sends rank 1 so many MiB that do not compress. Each prints as it goes.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kWords = 1 << 15 };

int main(int argc, char** argv) {
  static unsigned long words[kWords];
  unsigned long state = getpid();
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int round = 0; round < 4 * atoi(argv[1]); ++round) {
    for (int i = 0; i < kWords; ++i) {
      state = state * 6364136223846793005UL + 1;
      words[i] = state ^ state >> 32;
    }
    MPI_Bcast(words, kWords, MPI_UNSIGNED_LONG, 0, MPI_COMM_WORLD);
    printf("round %d: %lx\n", round, words[7]);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  printf("done\n");
  MPI_Finalize();
  return 0;
}
