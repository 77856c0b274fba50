// Every line changes `value`, which depends on a peer's pid, and the way through the code depends on it in turn.
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>

unsigned long value;

static void mix(unsigned long by) {
  value = value * 6364136223846793005 + by;  // mixing
  value ^= value >> 29;
}

static void descend(int levels) {
  value += 3;
  if (levels > 0) descend(levels - 1);
  value += 5;
}

static void choose(void) {
  value += 7;
  // Enough cases for a table of jumps.
  switch (value % 6) {
    case 0: value += 11; break;
    case 1: value += 13; break;
    case 2: value += 17; break;
    case 3: value += 19; break;
    case 4: value += 23; break;
    default: value += 29;
  }
  value += 31;
}

// The walk never steps into this one.
static void churn(void) {
  for (int i = 0; i < 1000000; ++i) value += i % 3;
}

int main(int argc, char** argv) {
  void (*const action)(unsigned long) = mix;
  int pid = getpid(), sum;
  MPI_Init(&argc, &argv);
  int round = 0;
  // gdb stops at other places in a `for` line going backwards than going forwards.
  do {
    MPI_Allreduce(&pid, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    value += sum;  // first
    churn();
    value += 37;
    int i = 0;
    do {
      action(i);
      value += 41;
    } while (++i < 2);
    descend(2);
    value += labs(atol("43"));
    choose();
    value += 47;
  } while (++round < 3);
  MPI_Finalize();  // last
  return 0;
}
