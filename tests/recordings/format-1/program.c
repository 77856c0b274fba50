// The program of this recording, made on 2 ranks of MPICH 4.0.2 with --engine calls. Neither may ever change.
#include <mpi.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank, pid = getpid(), theirs, sum;
  MPI_Request request;
  MPI_Comm copy;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  MPI_Irecv(&theirs, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &request);
  MPI_Send(&pid, 1, MPI_INT, 1 - rank, 5, copy);
  for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  MPI_Allreduce(&pid, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d: pid %d, peer %d, sum %d, time %ld\n", rank, pid, theirs, sum, (long)time(NULL));
  fflush(stdout);
  MPI_Recv(&theirs, 1, MPI_INT, 1 - rank, 6, copy, MPI_STATUS_IGNORE);
  return MPI_Finalize();
}
