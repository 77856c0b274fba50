// A persistent collective under the name that Open MPI 4 gives it.
#include <mpi.h>

// This one needs the other first.
#include <mpi-ext.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int own = getpid();
  int sum = 0;
  MPI_Request request;
#if OMPI_MAJOR_VERSION < 5
  MPIX_Allreduce_init(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
#else
  MPI_Allreduce_init(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
#endif
  for (int step = 0; step < 2; ++step, own *= 2) {
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    printf("sum %d\n", sum);
  }
  MPI_Request_free(&request);
  return MPI_Finalize();
}
