// A job with the fault that its arguments name: `hang NAME` or `fail NAME`. Faults need four ranks.
// Tests find each line by the word in its comment.
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { kLarge = 1 << 20 };

static const char* fault;
static int rank, size;
static int data[kLarge];
static MPI_Comm copy;
static int* volatile nowhere;
static volatile unsigned long steps;
static pthread_barrier_t thread_runs;

static int is(const char* name) { return strcmp(fault, name) == 0; }

static void announce(void) {
  puts("ready");
  fflush(stdout);
}

static void* sleep_for_ever(void* unused) {
  for (pthread_barrier_wait(&thread_runs);;) pause();  // @sleep
  return unused;
}

static void spin(void) {
  for (announce();;) ++steps;  // @spin
}

static void point_to_point_faults(void) {
  MPI_Request requests[2];
  if (is("receive-cycle") && (rank == 1 || rank == 2))
    MPI_Recv(data, 1, MPI_INT, 3 - rank, 0, WORLD, IGNORE);  // @cycle
  if (is("synchronous-cycle") && rank < 3) MPI_Ssend(data, 1, MPI_INT, (rank + 1) % 3, 0, WORLD);
  if (is("large-send-cycle") && rank >= 2) MPI_Send(data, kLarge, MPI_INT, 5 - rank, 0, WORLD);
  if (is("receive-from-itself") && rank == 2) MPI_Recv(data, 1, MPI_INT, 2, 0, WORLD, IGNORE);
  if (is("probe-cycle") && rank < 2) MPI_Probe(1 - rank, MPI_ANY_TAG, copy, IGNORE);
  if (is("wrong-tag") && rank == 0) MPI_Send(data, 1, MPI_INT, 3, 7, WORLD);          // @tag-send
  if (is("wrong-tag") && rank == 3) MPI_Recv(data, 1, MPI_INT, 0, 8, WORLD, IGNORE);  // @tag-receive
  if (is("wrong-communicator") && rank == 1) MPI_Send(data, 1, MPI_INT, 2, 7, copy);
  if (is("wrong-communicator") && rank == 2) MPI_Recv(data, 1, MPI_INT, 1, 7, WORLD, IGNORE);
  if (is("one-message-too-few")) {
    if (rank != 0) MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
    for (int i = 0; rank == 0 && i < 4; ++i) MPI_Recv(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE);
  }
  if (is("request") && rank == 1) MPI_Send(data, 1, MPI_INT, 0, 0, WORLD);
  if (is("request") && rank == 0) {
    MPI_Irecv(data, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
    MPI_Irecv(data + 1, 1, MPI_INT, 2, 0, WORLD, &requests[1]);  // @request
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }
  if (is("polling-cycle") && rank < 2) {
    MPI_Irecv(data, 1, MPI_INT, 1 - rank, 0, WORLD, requests);
    for (int done = 0; !done;) MPI_Test(requests, &done, IGNORE);
  }
}

static void collective_faults(void) {
  if (is("receive-cycle")) MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);  // @bystanders
  if (is("skipped-collective") && rank != 2) MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
  if (is("extra-collective") && rank == 1) MPI_Barrier(WORLD);
  if (is("wrong-root")) MPI_Bcast(data, kLarge, MPI_INT, rank == 0 ? 1 : 0, WORLD);  // @root
  if (is("wrong-collective") && rank == 3) MPI_Barrier(copy);
  if (is("wrong-collective") && rank != 3) MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, copy);
}

static void failures(void) {
  if (is("segfault") && rank == 2) *nowhere = 1;                                    // @segfault
  if (is("bad-buffer") && rank == 2) MPI_Send((int*)8, 100, MPI_INT, 0, 0, WORLD);  // @bad-buffer
  if (is("abort") && rank == 1) abort();                                            // @abort
  if (is("mpi-abort") && rank == 3) MPI_Abort(WORLD, 42);                           // @mpi-abort
  if (is("exit") && rank == 1) exit(3);                                             // @exit
  if (is("no-finalize") && rank == 2) exit(0);
  if (is("killed") && rank == 3) raise(SIGKILL);
  if (is("truncation") && rank == 0) MPI_Send(data, 2, MPI_INT, 1, 0, WORLD);
  if (is("truncation") && rank == 1) MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, IGNORE);  // @truncation
  if (is("neighbours")) {
    MPI_Comm line;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    if (rank == 0) spin();
    for (;;) MPI_Neighbor_allgather(data, 1, MPI_INT, data + 1, 1, MPI_INT, line);
  }
  if (is("spin") && rank == 1) {
    pthread_t thread;
    pthread_barrier_init(&thread_runs, NULL, 2);
    pthread_create(&thread, NULL, sleep_for_ever, NULL);
    pthread_barrier_wait(&thread_runs);
    spin();
  }
  MPI_Barrier(WORLD);  // @barrier
}

int main(int argc, char** argv) {
  fault = argv[argc - 1];
  const char* launcher_rank = getenv("PMI_RANK");
  if (is("late-start") && launcher_rank && atoi(launcher_rank) == 1) spin();
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  MPI_Comm_dup(WORLD, &copy);  // @copy
  announce();
  if (strcmp(argv[1], "fail") == 0) failures();
  point_to_point_faults();
  collective_faults();
  while (is("none")) {
    MPI_Sendrecv_replace(data, 1, MPI_INT, (rank + 1) % size, 0, MPI_ANY_SOURCE, 0, copy, IGNORE);
    MPI_Bcast(data, 1, MPI_INT, steps++ % size, WORLD);
  }
  MPI_Finalize();
  if (is("spin-after-finalize") && rank == 2) spin();
}
