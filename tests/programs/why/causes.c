// Jobs of 3 ranks that stop far from their cause. The argument names one. Ranks signal through files where MPI must not
// see an order.
#include <fcntl.h>
#include <math.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static int rank, word;
static const char* option;

static void raise_flag(const char* name) { close(creat(name, 0600)); }
static void await_flag(const char* name) {
  while (access(name, F_OK) != 0) usleep(1000);
}

static void give_up(void) { MPI_Abort(WORLD, 4); }  // @give_up

static int gather_round(int value) {
  if (rank != 0) return MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
  int sum = 0;
  for (int i = 0; i < 2; ++i, sum += word) {
    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);  // @wildcard
    if (i == 0) raise_flag("one");
  }
  raise_flag("two");
  return sum;
}

// With BAD set, rank 1's second message overtakes rank 2's first.
static void rounds(void) {
  const int is_bad = getenv("BAD") != NULL;
  if (rank == 2) await_flag(is_bad ? "two" : "one");
  const int first = gather_round(1);  // @first_round
  if (rank == 1 && !is_bad) await_flag("two");
  gather_round(10);
  for (int step = 0; step < 50; ++step) MPI_Barrier(WORLD);
  word = first;
  MPI_Bcast(&word, 1, MPI_INT, 0, WORLD);  // @result
  if (rank == 0 && first != 2) give_up();
}

static double total(double value, MPI_Comm among) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, among);  // @total
  return value;
}

static void extra(void) {
  MPI_Comm all;
  MPI_Comm_dup(WORLD, &all);
  MPI_Comm_set_name(all, "<b>\"solver\"");
  for (int step = 0; step < 40; ++step) {
    if (rank == 1 && step == 3) total(2, all);  // @extra
    total(1, all);                              // @usual
  }
  MPI_Barrier(WORLD);
}

static void spoils(void) {
  volatile double unused = -1, level = 5;
  double edge = 1, neighbours = 0;
  unused = sqrt(unused);
  for (int step = 0; step < 30; ++step) {
    for (int cell = 0; cell < 10; ++cell) {
      const double depth = rank == 2 && step == 7 && cell == 6 ? 0 : level;
      edge += (depth - depth) / depth;  // @invalid
    }
    const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank < 2 ? rank + 1 : MPI_PROC_NULL;
    MPI_Sendrecv(&edge, 1, MPI_DOUBLE, left, 0, &neighbours, 1, MPI_DOUBLE, right, 0, WORLD, IGNORE);  // @halo
    edge += neighbours;
  }
  if (rank == 0 && isnan(edge)) exit(3);  // @probe
}

static void watchdog(void) {
  MPI_Request request;
  if (rank == 0) MPI_Recv(&word, 1, MPI_INT, 2, 5, WORLD, IGNORE);  // @forgotten
  if (rank != 1) return;
  MPI_Irecv(&word, 1, MPI_INT, 0, 0, WORLD, &request);
  for (const double start = MPI_Wtime(); MPI_Wtime() < start + 1;) MPI_Test(&request, &word, IGNORE);
  give_up();
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void* join_later(void* unused) {
  MPI_Wtime();
  pthread_mutex_lock(&mutex);  // @blocked
  return unused;
}

static void locked(void) {
  pthread_t thread;
  pthread_mutex_lock(&mutex);
  pthread_create(&thread, NULL, join_later, NULL);
  MPI_Recv(&word, 1, MPI_INT, (rank + 1) % 3, 0, WORLD, IGNORE);  // @holding
}

static void* count_up(void* unused) { return ++word, unused; }

static void threads(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, count_up, NULL);
  pthread_join(thread, NULL);
  if (rank == 0) abort();
}

// Linked to loses_barrier.c.
static void lost(void) {
  MPI_Request request;
  MPI_Ibarrier(WORLD, &request);  // @lost
  MPI_Wait(&request, IGNORE);
  MPI_Barrier(WORLD);
}

static void removed(void) {
  if (rank == 0) raise_flag("mesh");
  MPI_Barrier(WORLD);
  if (rank == 0) remove("mesh"), raise_flag("done");
  if (rank == 1) await_flag("done");
  if (rank == 1 && fopen("mesh", "r") == NULL) abort();
}

static void leaks(void) {
  for (MPI_Comm copy; rank == 0;) MPI_Comm_dup(MPI_COMM_SELF, &copy);  // @leak
}

static void too_long(void) {
  int words[4] = {0};
  if (rank == 0) MPI_Send(words, 4, MPI_INT, 1, 0, WORLD);                       // @long_send
  if (rank == 1) MPI_Recv(words, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);  // @short_receive
}

static void busy(void) {
  for (;;) MPI_Barrier(WORLD);
}

// What rank 1 sends comes from the option; the order in which rank 0 takes them does not matter.
static void reports(void) {
  struct {
    double values[2];
    int count, unused;
  } report = {{0.5, rank == 1 ? atof(option) : 0}, rank, 0};
  MPI_Datatype type;
  MPI_Type_create_struct(2, (int[]){2, 2}, (MPI_Aint[]){0, 16}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT}, &type);
  MPI_Type_commit(&type);
  const int first = getenv("SWAP") != NULL ? 2 : 1;
  if (rank == 3 - first) await_flag("one");
  if (rank != 0) MPI_Send(&report, 1, type, 0, 0, WORLD);  // @report
  for (int i = 0, found = 0; rank == 0 && i < 2; ++i, found = 0) {
    while (!found) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, IGNORE);
    MPI_Recv(&report, 1, type, MPI_ANY_SOURCE, 0, WORLD, IGNORE);  // @collect
    raise_flag("one");
  }
}

// The environment is no input that a recording follows.
static void unsteady(void) {
  const char* unseen = getenv("UNSEEN");
  total(rank == 2 ? atof(unseen) : 1, WORLD);
}

int main(int argc, char** argv) {
  if (strcmp(argv[1], "early") == 0) MPI_Barrier(WORLD);  // @early
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &word);
  MPI_Comm_rank(WORLD, &rank);
  option = argc > 2 ? argv[2] : "";
#define CASE(name) \
  if (strcmp(argv[1], #name) == 0) name();
  CASE(rounds) CASE(extra) CASE(spoils) CASE(watchdog) CASE(locked) CASE(lost) CASE(removed) CASE(leaks);
  CASE(too_long) CASE(busy) CASE(reports) CASE(unsteady) CASE(threads);
  MPI_Finalize();
}
