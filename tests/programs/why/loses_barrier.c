// Stands for an MPI library that never tells rank 1 that its request is complete.
#include <mpi.h>
#include <unistd.h>

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  int rank;
  const int result = PMPI_Wait(request, status);
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  while (rank == 1) pause();
  return result;
}
