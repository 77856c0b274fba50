// The ranks map one file. With "board" they talk through it, and with "slices" each keeps to its own page.
// With a second argument they hold the mapping until there is input.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int fd = open("board", O_RDWR | O_CREAT, 0600);
  if (ftruncate(fd, 8192) != 0) return 1;
  volatile int* cells =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, strcmp(argv[1], "slices") ? 0 : rank * 4096);
  cells[rank] = getpid();
  if (argc > 2 && rank == 0) getchar();
  MPI_Barrier(MPI_COMM_WORLD);
  printf("%d %d\n", cells[0], cells[1]);
  munmap((void*)cells, 4096);
  MPI_Finalize();
  return 0;
}
