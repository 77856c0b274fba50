// Rank 1 polls for a message that never comes, and computes in between, until its watchdog ends it.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

static volatile long steps;

static void give_up(int number) {
  printf("signal %d after %ld steps\n", number, steps);
  fflush(stdout);
  abort();
}

int main(int argc, char** argv) {
  int rank, value, done = 0;
  MPI_Request request;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
  if (rank == 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
  signal(SIGALRM, give_up);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100000}, NULL);
  while (!done) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    for (int i = 0; i < 1000000; ++i) ++steps;
  }
  return MPI_Finalize();
}
