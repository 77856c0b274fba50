// What format 2 adds, on two ranks: signals, paced clocks, the cycle counter, a shared window and the library's memory.
// Recorded here: it may never change.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
#include <x86intrin.h>

static volatile long turns, turns_at_signal;

static void note(int number) { turns_at_signal = turns + number; }

int main(int argc, char** argv) {
  int rank, found, unit;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  signal(SIGALRM, note);
  ualarm(100000, 0);
  double now = 0;
  for (; turns_at_signal == 0; ++turns) {
    MPI_Iprobe(0, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    now = MPI_Wtime();
  }
  printf("signal after %ld turns, at %.9f\n", turns_at_signal, now);
  ualarm(1000, 0);
  printf("sleep: %u\n", sleep(100));

  unsigned long long *table, *own;
  MPI_Win window;
  MPI_Aint size;
  MPI_Alloc_mem(sizeof *own, MPI_INFO_NULL, &own);
  MPI_Win_allocate_shared(rank == 0 ? 16 : 0, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &table, &window);
  MPI_Win_shared_query(window, 0, &size, &unit, &table);
  MPI_Win_fence(0, window);
  table[rank] = *own = __rdtsc();
  MPI_Win_fence(0, window);
  printf("cycles: %llu, the other's %llu\n", *own, table[1 - rank]);
  MPI_Win_free(&window);
  MPI_Free_mem(own);
  return MPI_Finalize();
}
