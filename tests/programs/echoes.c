// Sends itself as many messages as its argument says, with tags that wrap around slowly.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (int i = 0, got; i < atoi(argv[1]); ++i) {
    MPI_Sendrecv(&i, 1, MPI_INT, 0, i % 32000, &got, 1, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  }
  MPI_Finalize();
  return 0;
}
