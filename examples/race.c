// A bug that depends on the order of messages. Run it on 3 ranks.
//
// Rank 1 sends the length of a table, and rank 2 an entry for it. Rank 0 takes them as they come, and so crashes in
// the one run of fifty in which the entry overtakes the length.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { kLengthTag, kEntryTag };

static void collect(void) {
  int* table = NULL;
  for (int count = 0; count < 2; ++count) {
    int value;
    MPI_Status status;
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    printf("rank 0 got %d from rank %d\n", value, status.MPI_SOURCE);
    fflush(stdout);
    if (status.MPI_TAG == kLengthTag) {
      table = calloc(value, sizeof *table);
    } else {
      table[0] = value;
    }
  }
  free(table);
}

// Takes a time that differs from run to run, as real work does.
static int work(int least_ms) {
  srand(getpid());
  usleep(1000 * (least_ms + rand() % 50));
  return 1 + rand() % 1000;
}

int main(int argc, char** argv) {
  int rank, size;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size < 3) {
    fprintf(stderr, "run this on 3 ranks, not %d\n", size);
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    collect();
  } else if (rank <= 2) {
    const int value = work(rank == 1 ? 0 : 40);
    MPI_Send(&value, 1, MPI_INT, 0, rank == 1 ? kLengthTag : kEntryTag, MPI_COMM_WORLD);
  }
  MPI_Finalize();
  return 0;
}
