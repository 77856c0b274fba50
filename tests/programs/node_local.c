// Asks which ranks share its node, and with an argument also for memory that all ranks share.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (int round = 0; round < 2; ++round) {
    int size;
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &size);
    printf("node of %d\n", size);
    fflush(stdout);
    MPI_Comm_free(&node);
  }
  if (argc > 1) {
    MPI_Barrier(MPI_COMM_WORLD);
    int* memory;
    MPI_Win window;
    MPI_Win_allocate_shared(4096, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    printf("got memory\n");
    MPI_Win_free(&window);
  }
  MPI_Finalize();
  return 0;
}
