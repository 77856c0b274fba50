// Reads the cycle counter in the way that the first argument names. The second is a library to load.
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#include "assembly.h"

typedef unsigned long long Cycles;

Cycles in_library(void);
extern Cycles at_load;

static Cycles both_ways(void) { return __rdtsc() + by_trap(); }

static volatile Cycles in_handler;
static void on_signal(int number) { in_handler = both_ways() + number; }

static void* with_all_signals_blocked(void* result) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  *(Cycles*)result = both_ways();
  return NULL;
}

// Only a table leads to these.
static Cycles in_case(int which) {
  switch (which) {
    case 0: return 1;
    case 1: return 7;
    case 2: return __rdtsc();
    case 3: return 9;
    case 4: return __rdtsc() / 2;
    case 5: return 4;
    default: return 0;
  }
}

static void in_late_library(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  if (library == NULL) abort();
  printf("late %llu\n", ((Cycles(*)(void))dlsym(library, "in_library"))());
  dlclose(library);
}

static void everywhere(const char* library) {
  unsigned processor = -1;
  const Cycles ordered = __rdtscp(&processor);
  printf("ordered %llu on %u\nearly %llu\ncase %llu\n", ordered, processor, in_library(), in_case(4));
  in_late_library(library);
  in_late_library(library);

  Cycles in_thread = 0;
  pthread_t thread;
  pthread_create(&thread, NULL, with_all_signals_blocked, &in_thread);
  pthread_join(thread, NULL);
  printf("thread %llu\n", in_thread);
  for (int number = SIGILL; number <= SIGTRAP; ++number) {
    struct sigaction action = {.sa_handler = on_signal};
    sigfillset(&action.sa_mask);
    sigaction(number, &action, NULL);
    raise(number);
    printf("handler %llu\n", in_handler);
  }
  signal(SIGILL, SIG_IGN);
  raise(SIGILL);
  printf("ignored %llu\n", both_ways());
  printf("adjacent %llu\nkept %llu\n", twice_in_a_row(), read_and_check());
  printf("loaded %llu\ndetour %u %u\n", at_load, by_detour(0), by_detour(1));
  printf("decoys %x %x %x %x %x\n", immediate(), jumped_over(), called_over(), after_abort(0),
         *(const unsigned short*)bare_data);
}

static void hot(void) {
  Cycles last = 0, sum = 0;
  for (int i = 0; i < 3000000; ++i) {
    const Cycles now = __rdtsc();
    if (now <= last) abort();
    sum += last = now;
  }
  printf("sum %llu\n", sum);
}

static void many_times(unsigned (*read)(int), int count) {
  unsigned sum = 0;
  while (count-- > 0) sum += read(0);
  printf("sum %u\n", sum);
}

static unsigned trapping(int more) { return by_trap() + more; }

static void on_timer(union sigval done) {
  by_trap();
  sem_post(done.sival_ptr);
}

static void where_sigill_kills(void) {
  static sem_t done;
  sem_init(&done, 0, 0);
  timer_t timer;
  struct sigevent event = {
      .sigev_notify = SIGEV_THREAD, .sigev_notify_function = on_timer, .sigev_value.sival_ptr = &done};
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
  sem_wait(&done);
  if (fork() == 0) {
    signal(SIGILL, SIG_DFL);
    by_trap();
    _exit(0);
  }
  int status = -1;
  wait(&status);
  printf("child %d\n", status);
}

static Cycles total;

static void walk(const char* library) {
  for (int round = 0; round < 50; ++round) {
    const Cycles now = __builtin_ia32_rdtsc();  // reads
    total += now;                               // adds
  }
  printf("total %llu\ntrap %u\n", total, by_trap());
  in_late_library(library);
}

int main(int argc, char** argv) {
  printf("first %llu\n", __rdtsc());
  if (strcmp(argv[1], "plugin") == 0) printf("%llu\n", *(Cycles*)dlsym(dlopen(argv[2], RTLD_NOW), "at_load"));
  MPI_Init(&argc, &argv);
  if (strcmp(argv[1], "traps") == 0) many_times(trapping, 110000);
  if (strcmp(argv[1], "detours") == 0) many_times(by_detour, 110000);
  if (strcmp(argv[1], "detour") == 0) many_times(by_detour, 3);
  if (strcmp(argv[1], "blocked") == 0 && syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(long){-1}, NULL, 8) == 0) by_trap();
  if (strcmp(argv[1], "deadly") == 0) where_sigill_kills();
  if (strcmp(argv[1], "everywhere") == 0) everywhere(argv[2]);
  if (strcmp(argv[1], "hot") == 0) hot();
  if (strcmp(argv[1], "walk") == 0) walk(argv[2]);
  if (strcmp(argv[1], "doubtful") == 0) printf("%llu %llu\n", without_table(), among_data());
  if (strcmp(argv[1], "illegal") == 0 && by_trap() > 0) __builtin_trap();
  MPI_Finalize();
}
