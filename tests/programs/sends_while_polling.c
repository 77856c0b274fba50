// Rank 1 begins a send that needs its help to get across, and then only polls for what never comes. Rank 0 ends the job
// once it has the message.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { kCount = 1 << 20 };
static int message[2 * kCount];

int main(int argc, char** argv) {
  int rank = 0, found = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 1) {
    // With gaps, the receiver cannot fetch it by itself.
    MPI_Datatype every_other;
    MPI_Request request;
    MPI_Type_vector(kCount, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    message[2 * kCount - 2] = getpid();
    MPI_Isend(message, 1, every_other, 0, 0, MPI_COMM_WORLD, &request);
    while (!found) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
  }
  MPI_Recv(message, kCount, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  printf("from %d\n", message[kCount - 1]);
  fflush(stdout);
  MPI_Abort(MPI_COMM_WORLD, 7);
}
