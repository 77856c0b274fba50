// A rank whose `calls` replay leaves the recorded run, in the way that the argument names.
#include <mpi.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// The journal does not see a bare system call, and this directory is gone by the time of the replay.
static int is_recorded(void) { return syscall(SYS_access, "while-recording", F_OK) == 0; }

static void assemble(int* place) { *place = 1; }  // recorded fault
static void solve(int* place) { *place = 2; }

static int ping(int depth);
static int pong(int depth) { return depth < 0 ? 0 : ping(depth + 1) + 1; }
static int ping(int depth) { return depth < 0 ? 0 : pong(depth + 1) + 1; }

static void raise_again(int number) {
  sigset_t none;
  sigemptyset(&none);
  signal(number, SIG_DFL);
  sigprocmask(SIG_SETMASK, &none, NULL);
  raise(number);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
  long sent = strcmp(argv[1], "data") == 0 && is_recorded(), sum = 0;
  MPI_Allreduce(&sent, &sum, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  MPI_Barrier(MPI_COMM_WORLD);  // after the sum
  if (strcmp(argv[1], "fault") == 0) (is_recorded() ? assemble : solve)(NULL);
  if (strcmp(argv[1], "abort") == 0 && is_recorded()) abort();  // recorded abort
  if (strcmp(argv[1], "no-crash") == 0 && is_recorded()) _exit(0);
  if (strcmp(argv[1], "sooner") == 0 && is_recorded()) MPI_Barrier(MPI_COMM_WORLD);
  if (strcmp(argv[1], "overflow") == 0) (is_recorded() ? ping : pong)(0);
  int* volatile nowhere = NULL;
  if (strcmp(argv[1], "same-line") == 0) is_recorded() ? ++nowhere[1] : --nowhere[2];
  if (strcmp(argv[1], "handled") == 0) {
    signal(SIGSEGV, raise_again);
    solve(NULL);
  }
  abort();
}
