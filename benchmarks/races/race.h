// What the racy programs share. Each has a bug that its own timing hides in nearly every run.
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int rank, size;

static inline void start(void) {
  int provided;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  printf("rank %d is process %d\n", rank, getpid());
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
}

static inline int finish(void) { return MPI_Finalize(); }

static inline void work(int milliseconds) { usleep(1000 * milliseconds); }

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "not so: %s\n", #condition), abort()))
