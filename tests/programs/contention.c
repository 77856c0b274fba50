// Correct ways for threads and ranks to wait for each other, one after another. Each has hung under rr.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum { kThreads = 3, kRounds = 10 };

static int rank, size, left, right;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_int started, finished;

static pthread_t start(void* (*work)(void*), long argument) {
  pthread_t thread;
  started = finished = 0;
  pthread_create(&thread, NULL, work, (void*)argument);
  return thread;
}

static void report(const char* way, long value) {
  printf("%s: %ld\n", way, value);
  fflush(stdout);
}

// The first messages of a job, while connections are still being made.
static void gather_from_anyone(void) {
  long order = 0;
  int pid = getpid();
  if (rank != 0) MPI_Send(&pid, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
  for (int count = 1; rank == 0 && count < size; ++count) {
    MPI_Status status;
    MPI_Recv(&pid, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    order = 10 * order + status.MPI_SOURCE;
  }
  MPI_Bcast(&order, 1, MPI_LONG, 0, MPI_COMM_WORLD);
  report("wildcards", order);
}

static void* await_message(void* polls) {
  long value;
  MPI_Request request;
  MPI_Irecv(&value, 1, MPI_LONG, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &request);
  started = 1;
  for (int done = 0; polls && !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  return (void*)value;
}

// The listener is inside the library before the thread that it depends on gets there.
static void send_beside_a_listener(const char* way, long polls) {
  const pthread_t listener = start(await_message, polls);
  while (!started) usleep(1000);
  usleep(5000);
  MPI_Barrier(MPI_COMM_WORLD);
  long pid = getpid();
  MPI_Send(&pid, 1, MPI_LONG, right, 1, MPI_COMM_WORLD);
  void* value;
  pthread_join(listener, &value);
  report(way, (long)value);
}

static void* pass_around(void* tag) {
  long value = getpid();
  for (int round = 0; round < kRounds; ++round) {
    MPI_Sendrecv_replace(&value, 1, MPI_LONG, right, (int)(long)tag, left, (int)(long)tag, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
  }
  return (void*)value;
}

static void exchange_in_all_threads(void) {
  pthread_t threads[kThreads];
  // In another order on each rank, so that each thread's first partner is not yet running.
  for (int i = 0; i < kThreads; ++i) threads[i] = start(pass_around, 2 + (i + rank) % kThreads);
  long sum = 0;
  for (int i = 0; i < kThreads; ++i) {
    void* value;
    pthread_join(threads[i], &value);
    sum += (long)value;
  }
  report("exchanges", sum);
}

static void* finish_soon(void* unused) {
  usleep(2000);
  finished = 1;
  return unused;
}

static void* hold_mutex(void* unused) {
  pthread_mutex_lock(&mutex);
  started = 1;
  usleep(2000);
  pthread_mutex_unlock(&mutex);
  return unused;
}

// These loops never wait, so nothing in them lets another thread run.
static void keep_busy(void) {
  long turns = 0;
  pthread_t thread = start(finish_soon, 0);
  for (int done = 0; !done; ++turns) {
    const int own = finished;
    MPI_Allreduce(&own, &done, 1, MPI_INT, MPI_MIN, MPI_COMM_SELF);
  }
  pthread_join(thread, NULL);

  thread = start(finish_soon, 0);
  for (int done = 0; !done; ++turns) {
    pthread_mutex_lock(&mutex);
    done = finished;
    pthread_mutex_unlock(&mutex);
  }
  pthread_join(thread, NULL);

  thread = start(hold_mutex, 0);
  while (!started) usleep(100);
  while (pthread_mutex_trylock(&mutex) != 0) ++turns;
  pthread_mutex_unlock(&mutex);
  pthread_join(thread, NULL);
  report("busy loops", turns);
}

int main(int argc, char** argv) {
  int level;
  MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  left = (rank + size - 1) % size;
  right = (rank + 1) % size;
  gather_from_anyone();
  if (argc > 1) {
    if (level != MPI_THREAD_MULTIPLE) MPI_Abort(MPI_COMM_WORLD, 2);
    send_beside_a_listener("waiting listener", 0);
    send_beside_a_listener("polling listener", 1);
    exchange_in_all_threads();
    keep_busy();
  }
  MPI_Finalize();
  return 0;
}
