// Two threads hand a number to and fro through pipes. Each blocks in a call that rr buffers, until the other has run.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { kRounds = 50 };
static int there[2], back[2];

static void* add_one(void* unused) {
  for (int number = 0; read(there[0], &number, sizeof number) > 0;) {
    ++number;
    if (write(back[1], &number, sizeof number) < 0) break;
  }
  return unused;
}

int main(int argc, char** argv) {
  int rank = 0, level = 0, number = getpid();
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  pthread_t thread;
  if (pipe(there) != 0 || pipe(back) != 0 || pthread_create(&thread, NULL, add_one, NULL) != 0) return 1;
  for (int round = 0; round < kRounds; ++round) {
    if (write(there[1], &number, sizeof number) < 0 || read(back[0], &number, sizeof number) < 0) return 1;
  }
  close(there[1]);
  pthread_join(thread, NULL);
  printf("rank %d of 2 has pid %d\n", rank, number - kRounds);
  return MPI_Finalize();
}
