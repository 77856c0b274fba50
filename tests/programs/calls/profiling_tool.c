// A library on MPI's profiling interface.

#include <mpi.h>
#include <stdio.h>

int MPI_Send(const void* buffer, int count, MPI_Datatype type, int destination, int tag, MPI_Comm comm) {
  fputs("the tool saw MPI_Send\n", stderr);
  return PMPI_Send(buffer, count, type, destination, tag, comm);
}
