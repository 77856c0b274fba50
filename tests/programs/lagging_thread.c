// lagging_thread crash|abort|exit: rank 1 fails once another of its threads has sent to rank 0. With a file named
// "lag", which the journal does not see, it does not wait for that thread, and the thread is late.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "unseen.h"

static int lags;
static atomic_int has_sent;

static void* send_pid(void* unused) {
  const struct timespec delay = {0, lags ? 300000000 : 0};
  syscall(SYS_nanosleep, &delay, NULL);
  const int pid = getpid();
  MPI_Sendrecv(&pid, 1, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  has_sent = 1;
  for (;;) syscall(SYS_pause);
  return unused;
}

int main(int argc, char** argv) {
  int rank, level, pid;
  lags = syscall(SYS_access, "lag", F_OK) == 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  while (rank == 0) {
    MPI_Recv(&pid, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("from %d\n", pid);
    fflush(stdout);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
  }
  pthread_t thread;
  pthread_create(&thread, NULL, send_pid, NULL);
  while (!lags && !has_sent) continue;
  if (strcmp(argv[1], "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
  if (strcmp(argv[1], "exit") == 0) exit(3);
  return *(volatile int*)NULL;
}
