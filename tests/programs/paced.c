// A rank that takes its time over ten MPI calls, in a replay too.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (int step = 0; step < 10; ++step) {
    usleep(100000);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  printf("%f\n", MPI_Wtime());
  return MPI_Finalize();
}
