// outgrow STEPS end|abort|crash|hang, on two ranks: many calls with 1 kB each, whose order and data differ from run to
// run. Two receives stay open for most of it. Each step reads an input that is too long for a record's head.
// tests/recordings holds runs of it, so its calls may never change.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

enum { kBurst = 32, kWords = 128, kNeverSent = 100, kStray = 200 };

static unsigned long exchange(unsigned long sum, int peer, MPI_Comm comm) {
  static unsigned long own[kWords], other[kBurst][kWords];
  MPI_Request requests[2 * kBurst];
  if (getrandom(own, 300, 0) != 300) abort();
  for (int i = 0; i < kBurst; ++i) {
    MPI_Irecv(other[i], kWords, MPI_UNSIGNED_LONG, MPI_ANY_SOURCE, i % 4, comm, &requests[i]);
    MPI_Isend(own, kWords, MPI_UNSIGNED_LONG, peer, i % 4, comm, &requests[kBurst + i]);
  }
  for (int left = 2 * kBurst, index; left > 0; --left) {
    MPI_Waitany(2 * kBurst, requests, &index, MPI_STATUS_IGNORE);
    sum = sum * 31 + index + (index < kBurst ? other[index][index] : 0);
  }
  return sum;
}

int main(int argc, char** argv) {
  int rank, words[2];
  MPI_Request open[2];
  MPI_Comm comm = MPI_COMM_WORLD;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const int steps = atoi(argv[1]), peer = 1 - rank;
  unsigned long sum = 0;
  MPI_Irecv(&words[0], 1, MPI_INT, peer, kNeverSent, comm, &open[0]);  // @early
  for (int step = 0; step < steps; ++step) {
    if (step == steps * 3 / 4) {
      MPI_Comm_dup(MPI_COMM_WORLD, &comm);
      MPI_Irecv(&words[1], 1, MPI_INT, peer, kNeverSent + 1, comm, &open[1]);  // @late
      if (rank == 1) MPI_Send(&rank, 1, MPI_INT, peer, kStray, comm);          // @stray
    }
    sum = exchange(sum, peer, comm);
    printf("step %d: %lx\n", step, sum);
    fflush(stdout);
  }
  MPI_Barrier(comm);
  printf("done\n");
  fflush(stdout);
  if (rank == 1 && strcmp(argv[2], "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);  // @abort
  if (rank == 1 && strcmp(argv[2], "crash") == 0) raise(SIGSEGV);                // @crash
  if (strcmp(argv[2], "end") == 0) {
    MPI_Send(&rank, 1, MPI_INT, peer, kNeverSent, MPI_COMM_WORLD);
    MPI_Send(&rank, 1, MPI_INT, peer, kNeverSent + 1, comm);
    if (rank == 0) MPI_Recv(&rank, 1, MPI_INT, peer, kStray, comm, MPI_STATUS_IGNORE);
  }
  MPI_Waitall(2, open, MPI_STATUSES_IGNORE);  // @wait
  return MPI_Finalize();
}
