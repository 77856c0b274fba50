// Threads take tickets in an order that differs from run to run.
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int provided, threads = 0;
  long order = getpid();
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
#pragma omp parallel
  for (int round = 0; round < 20; ++round) {
#pragma omp critical
    order = order * 31 % 1000003 + omp_get_thread_num();
#pragma omp single
    threads = omp_get_num_threads();
  }
  printf("%d threads\norder %ld\n", threads, order);
  MPI_Finalize();
  return 0;
}
