// Sums a file bit by bit, and writes many. The argument is the size of one more.
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

long sum;

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int numbers = open("numbers", O_RDONLY);
  if (ftruncate(open("large", O_WRONLY | O_CREAT, 0600), atol(argv[1])) != 0) return 1;
  for (unsigned char number; read(numbers, &number, 1) == 1;) {
    char name[32];
    sprintf(name, "dump.%d", number);
    fclose(fopen(name, "w"));
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < 100000; ++round) {
      __asm__ volatile("nop");  // spins
    }
    sum += number;  // adds
  }
  printf("sum %ld\n", sum);
  MPI_Finalize();
  return 0;
}
