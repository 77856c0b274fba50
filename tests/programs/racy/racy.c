// racy SEED PHASES [ENDING]: makes up a program of races from the seed, and runs it. Its output is different every
// time. ENDING is "crash", "abort" or "hang", in the midst of the last phase.
#define _GNU_SOURCE
#include "racy.h"

#include <signal.h>
#include <sys/random.h>
#include <sys/time.h>
#include <unistd.h>

#include "messages.h"

// Open MPI 4.1 crashes in MPI_Compare_and_swap over shared memory.
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
enum { kCanSwap = 0 };
#else
enum { kCanSwap = 1 };
#endif

static const char* ending;
static volatile sig_atomic_t ticks;

static void fail(void) {
  printf("fails %016lx\n", seen);
  if (strcmp(ending, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 9);
  if (strcmp(ending, "hang") == 0) MPI_Recv(NULL, 0, MPI_BYTE, 0, 99, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  *(volatile int*)NULL = 0;
}

static void count_tick(int signal) { ticks += signal; }

// A counter, an election, and a cell that all write to.
static void use_window(MPI_Comm comm, uint64_t dice) {
  int rank = 0, size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  enum { kCounter, kWinner, kCell, kCells };
  const int host = roll(&dice, size);
  long own[kCells], *cells = own;
  MPI_Win window;
  roll(&dice, 2) ? MPI_Win_allocate(sizeof own, sizeof *own, MPI_INFO_NULL, comm, &cells, &window)
                 : MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, comm, &window);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
  memset(cells, 0, sizeof own);
  MPI_Win_unlock(rank, window);
  MPI_Barrier(comm);
  for (long task = 0; task < 8;) {
    const long one = 1, none = 0, mine = (long)(seen | 1);
    long found = 0;
    MPI_Request request;
    dawdle();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, host, 0, window);
    MPI_Fetch_and_op(&one, &task, MPI_LONG, host, kCounter, MPI_SUM, window);
    switch (roll(&dice, 4)) {
      case 0:
        if (kCanSwap) MPI_Compare_and_swap(&mine, &none, &found, MPI_LONG, host, kWinner, window);
        break;
      case 1:
        MPI_Get_accumulate(&mine, 1, MPI_LONG, &found, 1, MPI_LONG, host, kCell, 1, MPI_LONG, MPI_REPLACE, window);
        break;
      case 2: MPI_Put(&mine, 1, MPI_LONG, host, kCell, 1, MPI_LONG, window); break;
      default:
        MPI_Rget(&found, 1, MPI_LONG, host, kCell, 1, MPI_LONG, window, &request),
            MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Win_unlock(host, window);
    see(task), see(found);
  }
  MPI_Barrier(comm);
  MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
  see_bytes(cells, sizeof own);
  MPI_Win_unlock(rank, window);
  MPI_Win_free(&window);
}

// A clock, random numbers and a timer, whose results all ranks get in a sum.
static void take_inputs(MPI_Comm comm) {
  const struct itimerval soon = {.it_value = {0, 300}};
  const int before = ticks;
  setitimer(ITIMER_REAL, &soon, NULL);
  while (ticks == before) see((uint64_t)(MPI_Wtime() * 1e9));
  uint32_t noise = 0;
  see(getrandom(&noise, sizeof noise, 0));
  double sum = 1e-7 * noise + (double)(seen % 1000);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, comm);
  see_bytes(&sum, sizeof sum);
}

int main(int argc, char** argv) {
  const int seed = atoi(argv[1]), phases = atoi(argv[2]);
  uint64_t dice = seed * 0x9e3779b97f4a7c15;
  const int has_threads = seed % 2;
  ending = argc > 3 ? argv[3] : NULL;
  setvbuf(stdout, NULL, _IOLBF, 0);
  signal(SIGALRM, count_tick);
  int rank = 0, level = 0;
  MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  static char buffer[1 << 20];
  MPI_Buffer_attach(buffer, sizeof buffer);
  MPI_Comm comms[3] = {MPI_COMM_WORLD};
  MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comms[2]);

  for (int phase = 1; phase <= phases; ++phase) {
    const MPI_Comm comm = comms[roll(&dice, 3)];
    const int fails = ending != NULL && phase == phases;
    const int kind = fails ? 2 : roll(&dice, 7);
    // What a thread has just received when its rank dies has no record, and another thread would get it in a rerun.
    const int threads = level == MPI_THREAD_MULTIPLE && !fails ? 1 + roll(&dice, kThreads) : 1;
    // Open MPI 4 has no windows for threads without a network.
    if (kind == 0 && !has_threads) use_window(comm, dice);
    kind == 1 ? take_inputs(comm) : send_messages(comm, dice, threads, fails);
    MPI_Request barrier;
    MPI_Ibarrier(comm, &barrier);
    for (int done = 0; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE), !done;) idle();
    printf("phase %d: %016lx\n", phase, seen);
  }
  MPI_Finalize();
}
