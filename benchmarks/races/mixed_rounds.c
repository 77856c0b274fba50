// 3 ranks. Two collections share a tag and a wildcard, so a quick worker's second value may land in the first.
#include "race.h"

static void collect(int value, int** slots) {
  if (rank != 0) {
    MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    return;
  }
  for (int left = size - 1; left > 0; --left) {
    MPI_Status status;
    int* got = malloc(sizeof *got);
    MPI_Recv(got, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);  // the race
    slots[status.MPI_SOURCE] = got;
  }
}

int main(void) {
  int *first[3] = {0}, *second[3] = {0};
  start();
  collect(rank, first);
  work(40);
  collect(-rank, second);
  for (int step = 0; step < 200; ++step) MPI_Bcast(&step, 1, MPI_INT, 0, MPI_COMM_WORLD);
  for (int worker = 1; rank == 0 && worker < size; ++worker) printf("%d %d\n", *first[worker], *second[worker]);
  return finish();
}
