// A library whose constructor calls MPI, as Open MPI 4's libmpi_cxx does. It runs before that of any preloaded library.
#include <mpi.h>
#include <stdlib.h>
#include <time.h>

long early_noise;

__attribute__((constructor)) static void construct(void) {
  int initialized;
  MPI_Initialized(&initialized);
  if (!getenv("START_EARLY")) return;
  MPI_Init(NULL, NULL);
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  MPI_Allreduce(&now.tv_nsec, &early_noise, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
}
