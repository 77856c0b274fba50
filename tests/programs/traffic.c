// traffic noise|runs|probes COUNT: rank 1 receives so many MiB of that kind, or first probes so many times in vain.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kSize = 1 << 20 };

int main(int argc, char** argv) {
  static unsigned char bytes[kSize];
  const int is_noise = strcmp(argv[1], "noise") == 0;
  const int probes = strcmp(argv[1], "probes") == 0 ? atoi(argv[2]) : 0;
  const int messages = probes > 0 ? 1 : atoi(argv[2]);
  unsigned long state = getpid(), sum = 0;
  int rank, found;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; rank == 1 && i < probes; ++i) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  for (int message = 0; message < messages; ++message) {
    for (int i = 0; rank == 0 && i < kSize; ++i) {
      if (is_noise || i % 256 == 0) state = state * 6364136223846793005UL + 1;
      bytes[i] = state >> 56;
    }
    MPI_Bcast(bytes, kSize, MPI_BYTE, 0, MPI_COMM_WORLD);
    for (int i = 0; i < kSize; ++i) sum = sum * 31 + bytes[i];
  }
  printf("%lx\n", sum);
  MPI_Finalize();
  return 0;
}
