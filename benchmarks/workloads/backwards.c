// About six billion instructions in 600 rounds, each of a million iterations and one MPI call, and then a crash.
#include <mpi.h>

enum { ROUNDS = 600, ITERATIONS = 1000000 };

long marker, total;

static long compute(long seed) {
  long sum = 0;
  for (long i = 0; i < ITERATIONS; ++i) sum += seed ^ i;
  return sum;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  for (int round = 0; round < ROUNDS; ++round) {
    long own = compute(round), sum;
    MPI_Allreduce(&own, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    if (round == ROUNDS - 200 || round == ROUNDS - 100) marker = sum;
  }
  total = compute(marker);
  for (int i = 0; i < 1000; ++i) {
    total += i;
    total ^= marker;
  }
  total += 1;
  return *(volatile int*)0;
}
