// 2 ranks. One reads a shared window that the other is taken to have filled by then.
#include "race.h"

int main(void) {
  volatile int* cell;
  MPI_Win window;
  MPI_Aint bytes;
  int unit;
  start();
  MPI_Win_allocate_shared(rank == 0 ? sizeof *cell : 0, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &cell, &window);
  MPI_Win_shared_query(window, 0, &bytes, &unit, &cell);
  MPI_Win_lock_all(0, window);
  if (rank == 0) *cell = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) *cell = 1;
  work(rank == 0 ? 0 : 30);
  MPI_Win_sync(window);
  REQUIRE(*cell == 1);
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  return finish();
}
