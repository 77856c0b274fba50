// Two ranks whose MPI buffers are all in device memory. With -DLATE=PATH it loads its driver after MPI_Init.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"

#ifndef CHANGE
#define CHANGE 0
#endif

#define TEXT(name) #name
#ifdef LATE
#define DRIVER(name) ((__typeof__(&name))dlsym(dlopen(LATE, RTLD_LAZY | RTLD_GLOBAL), TEXT(name)))
#else
#define DRIVER(name) name
#endif

enum { kLength = 1 << 17, kRows = 64 };

static void fill(double* array, double start) {
  for (int i = 0; i < kLength; ++i) array[i] = start + i % 1000;
}

static void show(double* array, double step) {
  double sum = 0;
  for (int i = 0; i < kLength; ++i) sum += array[i] * (i % 13 + 1);
  printf("step %g: %.17g\n", step, sum);
  fflush(stdout);
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  int me = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  MPI_Bcast(&argc, 1, MPI_INT, 0, MPI_COMM_WORLD);
  if (DRIVER(START)(0) != 0) {
    puts("no GPU");
    return MPI_Finalize();
  }
  double* own = DRIVER(gpu_allocate)(kLength * sizeof(double));
  double* other = DRIVER(gpu_allocate)(kLength * sizeof(double));
  DRIVER(gpu_run)(fill, own, getpid() + CHANGE);
  const int peer = 1 - me;
  MPI_Sendrecv(own, kLength, MPI_DOUBLE, peer, 0, other, kLength, MPI_DOUBLE, peer, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  DRIVER(gpu_run)(show, other, 1);

  if (strcmp(way, "hang") == 0 && me == 1) DRIVER(gpu_wait_for_ever)();  // the device wait
  if (strcmp(way, "fault") == 0) DRIVER(gpu_fault)();

  // A column, of which the last rows do not come.
  MPI_Datatype column;
  MPI_Type_vector(kRows, 2, 100, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  MPI_Request request;
  MPI_Irecv(own + 5, 1, column, peer, 1, MPI_COMM_WORLD, &request);
  MPI_Send(other + 500, 2 * kRows - 5, MPI_DOUBLE, peer, 1, MPI_COMM_WORLD);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  DRIVER(gpu_run)(show, own, 2);

  MPI_Sendrecv(own, 2, column, peer, 2, other, 4 * kRows, MPI_DOUBLE, peer, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Allreduce(MPI_IN_PLACE, other, 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  MPI_Allreduce(other, own, 1000, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  DRIVER(gpu_run)(show, own, 3);
  return MPI_Finalize();
}
