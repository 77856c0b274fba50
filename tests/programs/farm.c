// Rank 0 takes its workers' results in the order of their arrival, and rank 1 then ends as the argument says.
// A link named "astray" in the working directory, which the journal does not see, makes rank 1 do otherwise.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kRounds = 5, kLongMessage = 16384 };

static int is(const char* way, const char* name) { return strcmp(way, name) == 0; }

static void work(int rank, const char* astray) {
  for (int round = 0; round < kRounds; ++round) {
    int result = getpid() * 31 + round;
    usleep(result % 1000);
    if (rank == 1 && round == 3) {
      if (is(astray, "call")) MPI_Barrier(MPI_COMM_WORLD);
      if (is(astray, "crash")) *(volatile int*)NULL = 1;
      if (is(astray, "output")) puts("something else");
      while (is(astray, "sleep")) syscall(SYS_pause);
    }
    int message[2] = {result, rank == 1 && round >= 3 && is(astray, "data")};
    MPI_Send(message, 2, MPI_INT, 0, round, MPI_COMM_WORLD);  // @result
  }
}

static void collect(int size) {
  for (int count = 0; count < (size - 1) * kRounds; ++count) {
    int message[2];
    MPI_Status status;
    MPI_Recv(message, 2, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    printf("%d from %d\n", message[0], status.MPI_SOURCE);
#ifdef VERBOSE
    fprintf(stderr, "took %d from %d\n", message[0], status.MPI_SOURCE);
#endif
  }
}

int main(int argc, char** argv) {
  const char* way = argv[1];
  char astray[16] = "";
  int rank, size;
  syscall(SYS_readlink, "astray", astray, sizeof astray - 1);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("rank %d has pid %d and is told %s\n", rank, getpid(), getenv("FARM") ? getenv("FARM") : "nothing");
  rank == 0 ? collect(size) : work(rank, astray);
  fflush(stdout);

  if (is(way, "swap") && rank < 2) {
    static char bytes[kLongMessage];
    MPI_Send(bytes, kLongMessage, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD);  // @unsafe
    MPI_Recv(bytes, kLongMessage, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 0) {
    FILE* file = fopen("total", "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) {
    if (is(way, "segv")) *(volatile int*)NULL = 1;  // @crash
    if (is(way, "mpi-abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    if (is(way, "exit")) exit(3);
    if (is(way, "killed")) raise(SIGKILL);
  }
  if (!is(way, "well") && !is(way, "swap") && !is(way, "late")) {
    fprintf(stderr, "rank %d waits\n", rank);
    MPI_Recv(&size, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // @hang
  }
  MPI_Finalize();
  return is(way, "late") && rank == 1 ? 4 : 0;
}
