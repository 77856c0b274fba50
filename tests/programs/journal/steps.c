// Rank 1 sends rank 0 a few times of day, and then both end as the first argument says.
// The macros make the programs that a user might rebuild.
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "../unseen.h"

#ifndef TAG
#define TAG 7
#endif

static void end_as_asked(const char* how, int rank) {
  double value = 0;
  if (strcmp(how, "crash") == 0 && rank == 0) *(volatile int*)NULL = 1;
  if (strcmp(how, "abort") == 0 && rank == 0) MPI_Abort(MPI_COMM_WORLD, 3);
  // Only a replay finds no such descriptor.
  if (strcmp(how, "abort-with-descriptor") == 0 && fcntl(99, F_GETFD) < 0) _exit(0);
  if (strcmp(how, "abort-with-descriptor") == 0 && rank == 0) MPI_Abort(MPI_COMM_WORLD, 3);
  if (strcmp(how, "print-with-descriptor") == 0 && fcntl(99, F_GETFD) >= 0) puts("has it");
  if (strcmp(how, "complain") == 0) fputs("complaint\n", stderr);
  if (strcmp(how, "long") == 0) {
    static double block[1024];
    for (int i = 0; i < 200; ++i) MPI_Bcast(block, 1024, MPI_DOUBLE, 1, MPI_COMM_WORLD);
  }
  if (strcmp(how, "read") == 0) {
    FILE* file = fopen("large", "r");
    printf("first byte %d\n", fgetc(file));
    fclose(file);
  }
  if (strcmp(how, "share") == 0) {
    FILE* file = fopen("shared", "r+");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) fprintf(file, "%d\n", getpid());
    fflush(file);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0 && fscanf(file, "%lf", &value) == 1) printf("rank 1 wrote %.0f\n", value);
    fclose(file);
  }
  if (strcmp(how, "plugin") == 0) printf("loaded %d\n", dlopen("libextra.so", RTLD_NOW) != NULL);
  if (strcmp(how, "raw-input") == 0) printf("%llu\n", unseen_time());
  if (strcmp(how, "killed") != 0) return;
  // Rank 0 computes, rank 1 waits for it, and rank 2 polls.
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) fprintf(stderr, "computing in %d\n", getpid());
  for (volatile long spins = 0; rank == 0;) spins = spins + 1;
  if (rank == 1) MPI_Recv(&value, 1, MPI_DOUBLE, 0, 99, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // waits
  for (long polls = 1;; ++polls) {
    int found = 0;
    MPI_Iprobe(0, 99, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (polls == 200000) fprintf(stderr, "polling\n");
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  double* value = malloc(sizeof *value);
  for (int step = 0; step < 3; ++step) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *value = (double)now.tv_nsec;
    if (rank == 1) MPI_Send(value, 1, MPI_DOUBLE, 0, 7, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(value, 1, MPI_DOUBLE, 1, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);  // receives
    printf("step %d: %.0f\n", step, *value);
#ifdef PRINTS
    FILE* own = fopen("debug.txt", "w");
    int me = -1, size = -1;
    MPI_Comm_rank(MPI_COMM_WORLD, &me);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("added in %d of %d at %ld, %.0f: %d\n", me, size, (long)time(NULL), MPI_Wtime(), fclose(own));
#endif
#ifdef RETURNS
    return 0;
#endif
  }
  free(value);
#ifdef USES_FREED
  printf("%f\n", *(volatile double*)value);  // freed
#endif
  fflush(stdout);
  end_as_asked(argc > 1 ? argv[1] : "", rank);
  MPI_Finalize();
}
