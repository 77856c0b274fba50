// Messages, a collective, a window and a file, each with values that differ from run to run.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank, size, pid = getpid(), theirs, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int next = (rank + 1) % size;

  MPI_Sendrecv(&pid, 1, MPI_INT, next, 0, &theirs, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Allreduce(&pid, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d of %d: received %d, sum %d\n", rank, size, theirs, sum);

  int* cell;
  MPI_Win window;
  MPI_Win_allocate(4096, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
  MPI_Win_fence(0, window);
  MPI_Put(&pid, 1, MPI_INT, next, 0, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  printf("window %d\n", *cell);
  const int window_is_right = *cell == theirs;
  MPI_Win_free(&window);

  int stored;
  MPI_File file;
  MPI_File_open(MPI_COMM_WORLD, "tour.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
  MPI_File_write_at_all(file, next * sizeof pid, &pid, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_sync(file);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_File_read_at_all(file, rank * sizeof pid, &stored, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_close(&file);
  printf("file %d\n", stored);

  MPI_Finalize();
  return window_is_right && stored == theirs ? 0 : 1;
}
