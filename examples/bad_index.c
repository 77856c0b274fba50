// Rank 0 sends rank 1 a slot number in each round, and one of them is out of range. Storing to that slot spoils a
// pointer, which rank 1 follows many rounds later. docs/debugging.md goes from the crash back to the cause.
//
//   mpicc -g examples/bad_index.c -o bad_index
//   mpirun -np 2 mpirr record -o rec ./bad_index
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

enum { SLOTS = 8, ROUNDS = 40, ITERATIONS = 1000000 };

struct {
  long slots[SLOTS];
  long* pointer;
} state;

static long compute(long seed) {
  long sum = 0;
  for (long i = 0; i < ITERATIONS; ++i) sum += (seed ^ i) % 7;
  return sum;
}

static void produce(void) {
  int bad_round = 10 + getpid() % 10;
  printf("rank 0 will go wrong in round %d\n", bad_round);
  fflush(stdout);
  for (int round = 0; round < ROUNDS; ++round) {
    int index = compute(round) % SLOTS;
    if (round == bad_round) index = SLOTS;
    MPI_Send(&index, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  }
}

static void consume(void) {
  long total = 0;
  state.pointer = &total;
  for (int round = 0; round < ROUNDS; ++round) {
    int index;
    MPI_Recv(&index, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    long result = compute(round) % 1000;
    state.slots[index] = result;
  }
  *state.pointer += state.slots[0];
  printf("rank 1 has %ld\n", total);
}

int main(int argc, char** argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) produce();
  if (rank == 1) consume();
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
