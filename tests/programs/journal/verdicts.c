// Ranks whose replay does what the rank did, or something else, as the first argument says.
// unseen_time() and descriptor 77, which the tests leave open in a recording, are what the journal does not see.
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "../unseen.h"

static const char* way;
static int rank, is_recorded;

static int is(const char* name) { return strcmp(way, name) == 0; }

static void assemble(volatile int* place) { *place = 1; }  // assembles
static void solve(volatile int* place) { *place = 2; }     // solves
static void give_up(void) { abort(); }
static int ping(int depth);
static int pong(int depth) { return depth < 0 ? 0 : ping(depth + 1) + 1; }
static int ping(int depth) { return depth < 0 ? 0 : pong(depth + 1) + 1; }
static void exit_quietly(int number) { _exit(number); }

static void crash(void) {
  if (is("crash-handled")) signal(SIGSEGV, exit_quietly);
  if (is("crash-same")) assemble(NULL);
  if (is("crash-elsewhere") || is("crash-handled")) (is_recorded ? assemble : solve)(NULL);
  if (is("crash-caller") && is_recorded) give_up();  // gives up first
  if (is("crash-caller")) give_up();                 // gives up later
  if (is("crash-overflow")) (is_recorded ? ping : pong)(0);
}

static void* write_block(void* file) {
  static _Atomic int next;
  const int turn = next++;
  const int block = is_recorded ? turn : 3 - turn;
  const unsigned long long value = is("pwrite") && block == 2 ? unseen_time() : (unsigned)getpid();
  return pwrite(*(int*)file, &value, sizeof value, block * 8) == 8 ? NULL : file;
}

static void write_files(void) {
  char name[32];
  sprintf(name, "result.%d", rank);
  // Another file system gives another size of buffer.
  static char buffer[8192];
  FILE* file = fopen(name, "w");
  setvbuf(file, buffer, _IOFBF, is_recorded ? 8192 : 1000);
  for (int line = 0; line < 3000; ++line) fprintf(file, "%d %d\n", line, getpid());
  if (is("file") || is("several")) fprintf(file, "%020llu\n", unseen_time());
  if ((is("shorter") || is("unclosed")) ? is_recorded : is("longer") && !is_recorded) fputs("more\n", file);
  if (!is("unclosed")) fclose(file);

  sprintf(name, "blocks.%d", rank);
  int blocks = open(name, O_WRONLY | O_CREAT, 0600);
  for (int i = 0; i < 4; ++i) {
    pthread_t thread;
    if (!is("threads") && !is("same"))
      write_block(&blocks);
    else if (pthread_create(&thread, NULL, write_block, &blocks) == 0)
      pthread_join(thread, NULL);
  }
  static char large[3 << 20];
  if (is("writev")) large[2 << 20] = (char)is_recorded;
  const struct iovec pieces[] = {{name, 6}, {large, sizeof large}};
  if ((is("writev") || is("same")) && writev(blocks, pieces, 2) < 0) abort();
  close(blocks);
}

// The MPI library runs this, as it would its own logging. A replay has the result, and does not.
static void print_as_library(void* in, void* out, int* count, MPI_Datatype* type) {
  (void)in, (void)out, (void)count, (void)type;
  printf("library %llu %s\n", unseen_time(), "formatted");
  puts("library puts");
  fprintf(stderr, "library %llu\n", unseen_time());
  if (write(1, "library write\n", 14) != 14) abort();
}

// With malloc's lock held, or not.
static void beat(int number) { close(open(number == SIGUSR1 ? "beat" : "other", O_WRONLY | O_CREAT, 0600)); }

static void take_signals(void) {
  if (is("timer")) {
    // malloc takes its lock only in a program with threads.
    pthread_t thread;
    pthread_create(&thread, NULL, write_block, &(int){-1});
    pthread_join(thread, NULL);
    signal(SIGUSR1, beat);
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1}, &timer);
    MPI_Barrier(MPI_COMM_WORLD);
    if (!is_recorded) syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_nsec = 2000000}, NULL);
    for (long i = 0; !is_recorded; ++i) free(malloc(2000 + i % 5000));
  }
}

static void read_tail(int rounds) {
  static char block[16384];
  long sum = 0, last = 0;
  for (int round = 0; round < rounds; ++round) {
    FILE* file = rank == 0 ? fopen("growing", "a") : NULL;
    memset(block, getpid() + round, sizeof block);
    if (file != NULL) fwrite(block, 1, sizeof block, file), fclose(file);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int again = 0; rank == 1 && again < 2; ++again) {
      file = fopen("growing", "r");
      fseek(file, -8, SEEK_END);
      sum += fread(&last, 8, 1, file) == 1 ? last % 1000 : 0;
      fclose(file);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  printf("sum %ld\n", sum);
}

static void use_node_table(void) {
  MPI_Comm node;
  MPI_Win window;
  int* table;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Win_allocate_shared(sizeof *table, sizeof *table, MPI_INFO_NULL, node, &table, &window);
  if (rank == 1) solve(NULL);
  MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char** argv) {
  is_recorded = fcntl(77, F_GETFD) >= 0;
  way = argv[1];
  int provided;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  printf("pid %d\n", getpid());
  fflush(stdout);
  fprintf(stderr, "rank %d has pid %d\n", rank, getpid());

  for (int round = 0; round < 3; ++round) {
    unsigned long long value = is("send") || is("several") || is("threads") ? unseen_time() : (unsigned)getpid(), sum;
    MPI_Allreduce(&value, &sum, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);  // reduces
  }
  if (is("error") || is("several")) fprintf(stderr, "at %llu\n", unseen_time());
  if (is("less-error") ? is_recorded : is("more-error") && !is_recorded) fputs("one more line\n", stderr);
  if (is("address")) printf("%p\n", (void*)&provided);
  if (is("library")) {
    MPI_Op printing;
    MPI_Op_create(print_as_library, 1, &printing);
    printf("before\n");
    MPI_Allreduce(MPI_IN_PLACE, &provided, 1, MPI_INT, printing, MPI_COMM_WORLD);
    printf("after\n");
  }
  if (is("unreceived") && rank == 0) MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
  if (is("tail")) read_tail(atoi(argv[2]));
  if (is("node-table")) use_node_table();
  if (is("abort") && rank == 0) MPI_Abort(MPI_COMM_WORLD, 9);
  take_signals();
  write_files();
  crash();
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return 0;
}
