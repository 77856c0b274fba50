// Rank 1 stores the last value that it receives past the end of its array. Then two threads add without a lock.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static long total;

static void* add(void* value) {
  total += *(int*)value;  // races
  return NULL;
}

static void take(int round, long* sums) {
  int value = 0;
  MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  const int twice = 2 * value;
  sums[round] = twice;  // overflows
  printf("round %d: %d\n", round, value);
}

int main(int argc, char** argv) {
  int rank, provided, value = getpid(), rounds = argc + 3;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  long* sums = malloc(rounds * sizeof *sums);
  for (int round = 0; round <= rounds; ++round, ++value) {
    if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    if (rank == 1) take(round, sums);
  }
  fflush(stdout);
  if (rank == 1 && getenv("TALLY_CRASHES")) *(volatile long*)-sums[0] = 0;  // crashes
  pthread_t threads[2];
  for (int i = 0; i < 2; ++i) pthread_create(&threads[i], NULL, add, &value);
  for (int i = 0; i < 2; ++i) pthread_join(threads[i], NULL);
  printf("%s\n", total > 0 ? "added" : "lost");
  free(sums);
  return MPI_Finalize();
}
