// Linked to early_library.c.
#include <mpi.h>
#include <stdio.h>

extern long early_noise;

int main(int argc, char** argv) {
  int initialized;
  MPI_Initialized(&initialized);
  if (!initialized) MPI_Init(&argc, &argv);
  double now = MPI_Wtime(), sum;
  MPI_Allreduce(&now, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  printf("%ld %.9f\n", early_noise, sum);
  MPI_Finalize();
}
