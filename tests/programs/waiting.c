// Rank 1 waits for rank 0, which sleeps for MILLISECONDS, in the way that HOW names: waiting HOW MILLISECONDS.
// It prints what only the same readings and the same failed polls can give again.
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#ifndef QUERIES
#define QUERIES 1
#endif

enum { kRequests = 500 };

static MPI_Request requests[kRequests];
static uint64_t trail;
static long readings, overdue;
static atomic_llong latest_ns;
static atomic_int is_over, went_back;

static void note(double reading) { trail = trail * 31 + (uint64_t)(reading * 1e6); }

static long long now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static int has_come(int index) {
  int done;
  MPI_Test(&requests[index], &done, MPI_STATUS_IGNORE);
  return done;
}

// Without a clock, so that the time is the program's own.
static void compute(int steps) {
  for (volatile int step = 0; step < steps; ++step) continue;
}

static void* tell_the_time(void* unused) {
  for (; !is_over; usleep(2000)) latest_ns = now_ns();
  return unused;
}

static int turn(const char* how, long count) {
  if (strcmp(how, "wtime") == 0) {
    note(MPI_Wtime());
  } else if (strcmp(how, "clocks") == 0) {
    struct timeval day;
    int found;
    gettimeofday(&day, NULL);
    note((double)day.tv_usec + (double)now_ns() + MPI_Wtime());
    MPI_Iprobe(0, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    note(MPI_Wtime());
  } else if (strcmp(how, "seldom") == 0) {
    if (count % 1000 == 0) note(MPI_Wtime());
  } else if (strcmp(how, "random") == 0) {
    note(MPI_Wtime());
    return has_come(rand() % kRequests);
  } else if (strcmp(how, "sleeps") == 0) {
    note(MPI_Wtime());
    usleep(100);
  } else if (strcmp(how, "computes") == 0) {
    const double start = MPI_Wtime();
    compute(count % 100000 == 99999 ? 3000000 : 0);
    if (count % 100000 == 99999 && MPI_Wtime() - start < 1e-4) puts("a long step took no time");
  } else if (strcmp(how, "times") == 0) {
    const double start = MPI_Wtime();
    compute(50000);
    if (MPI_Wtime() - start < 2e-6) puts("a short step took no time");
  } else if (strcmp(how, "spins") == 0) {
    for (const double start = MPI_Wtime(); count == 0 && MPI_Wtime() - start < 0.6;) ++readings;
  } else if (strcmp(how, "delays") == 0) {
    const long long start_ns = now_ns();
    long long end_ns = start_ns;
    while (end_ns - start_ns < 50000) end_ns = now_ns();
    overdue += end_ns - start_ns > 100000;
  } else if (strcmp(how, "calendar") == 0) {
    struct timespec fine;
    struct timeval day;
    const time_t second = time(NULL);
    clock_gettime(CLOCK_REALTIME, &fine);
    gettimeofday(&day, NULL);
    went_back |= fine.tv_sec < second || (day.tv_sec - fine.tv_sec) * 1000000 + day.tv_usec < fine.tv_nsec / 1000;
  } else if (strcmp(how, "deadlines") == 0) {
    const long long end_ns = now_ns() + 200000;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){end_ns / 1000000000, end_ns % 1000000000}, NULL);
    went_back |= now_ns() < end_ns;
  } else if (strcmp(how, "asks") == 0) {
    int rank;
    for (int i = 0; i < QUERIES; ++i) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (count % 7 == 0) note(MPI_Wtime());
  } else {
    const long long told_ns = latest_ns;
    went_back |= now_ns() < told_ns;
  }
  return has_come(0);
}

int main(int argc, char** argv) {
  static int values[kRequests];
  int rank;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &rank);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (int i = 0; rank == 1 && i < kRequests; ++i)
    MPI_Irecv(&values[i], 1, MPI_INT, 0, 0, MPI_COMM_WORLD, &requests[i]);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) {
    usleep(atoi(argv[2]) * 1000);
    for (int i = 0; i < kRequests; ++i) MPI_Send(&i, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else {
    pthread_t teller;
    const int has_teller = strcmp(argv[1], "threads") == 0 && pthread_create(&teller, NULL, tell_the_time, NULL) == 0;
    const double start = MPI_Wtime();
    long turns = 0;
    while (!turn(argv[1], turns)) ++turns;
    printf("%ld turns in %.6f s, %ld overdue, trail %lx%s\n", turns + readings, MPI_Wtime() - start, overdue, trail,
           went_back ? ", and time went back" : "");
    is_over = 1;
    if (has_teller) pthread_join(teller, NULL);
    MPI_Waitall(kRequests, requests, MPI_STATUSES_IGNORE);
  }
  MPI_Finalize();
  return 0;
}
