// What makes going backwards hard, one kind to a function. The argument names the one to run.
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../unseen.h"

long pid, counter, total;
char buffer[1 << 16];
_Thread_local long own = 5;
static jmp_buf escape;

static void done(void) {}

long twice(long number) { return 2 * number; }

// Each round has the same registers and the same stack.
static void count(void) { __asm__ volatile("incq counter(%%rip)" ::: "memory", "cc"); }

static void loops(int rounds) {
  for (int i = 0; i < rounds; ++i) {
    total += pid;  // in the loop
  }
  MPI_Barrier(MPI_COMM_WORLD);
  count();
  count();
  count();
}

static void overrun(void) {
  for (;;) {
    long* place = counter < 20000 ? &total : NULL;
    ++counter;  // before the crash
    *place = counter;
  }
}

static void fail(void) { longjmp(escape, 1); }

static void jumps(void) {
  char* bytes = buffer;
  unsigned long size = sizeof buffer;
  __asm__ volatile("rep stosb" : "+D"(bytes), "+c"(size) : "a"(7) : "memory");  // fills
  if (setjmp(escape) == 0) fail();
  counter = 1;  // landed
}

static void files(void) {
  FILE* file = fopen("numbers", "w+");
  for (long number = 1; number <= 4; ++number) fprintf(file, "%ld ", number * pid);
  rewind(file);
  setvbuf(file, NULL, _IONBF, 0);
  for (long number; fscanf(file, "%ld", &number) == 1;) {
    usleep(100000);  // Time for a checkpoint.
    MPI_Barrier(MPI_COMM_WORLD);
    total += number;  // adds
  }
  fclose(file);
}

static void* work(void* racing) {
  // A clock that the journal does not see stands in for the order of racing threads, which may well repeat.
  if (racing != NULL) total = (long)unseen_time();
  counter += 100;  // in the thread
  return NULL;
}

static void threads(void* racing) {
  pthread_t thread;
  pthread_create(&thread, NULL, work, racing);
  pthread_join(thread, NULL);
  MPI_Barrier(MPI_COMM_WORLD);
  counter += pid;  // joined
}

int main(int argc, char** argv) {
  int provided;
  pid = getpid();
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  printf("pid %ld\n", pid);
  fflush(stdout);
  if (strcmp(argv[1], "loops") == 0) loops(50000);
  if (strcmp(argv[1], "long-loops") == 0) loops(5000000);
  if (strcmp(argv[1], "overrun") == 0) overrun();
  if (strcmp(argv[1], "jumps") == 0) jumps();
  if (strcmp(argv[1], "files") == 0) files();
  if (strcmp(argv[1], "threads") == 0) threads(NULL);
  if (strcmp(argv[1], "race") == 0) threads(&total);
  done();
  MPI_Finalize();
  return 0;
}
