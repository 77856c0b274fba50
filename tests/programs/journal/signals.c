// signals HOW: gets signals from a timer or another process, and prints where they came.
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <mpi.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int rank;
static volatile long progress;  // The program's own count of its work.
static volatile long ticks;
static volatile unsigned long history;
static sigjmp_buf timed_out;

static void tick(int number, siginfo_t* info, void* context) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  history = history * 31 + progress + now.tv_nsec + number + info->si_code + info->si_pid + (context != NULL);
  ++ticks;
}

static void on(int number, void (*handler)(int, siginfo_t*, void*), int flags) {
  const struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
  sigaction(number, &action, NULL);
}

static void every(long microseconds) {
  const struct itimerval timer = {{0, microseconds}, {0, microseconds}};
  setitimer(ITIMER_REAL, &timer, NULL);
}

static void compute(void) {
  for (int i = 0; i < 20000; ++i) ++progress;
}

// Until each rank has had that many.
static void step_until(long wanted) {
  for (long least = 0; least < wanted;) {
    compute();
    const long own = ticks;
    MPI_Allreduce(&own, &least, 1, MPI_LONG, MPI_MIN, MPI_COMM_WORLD);
  }
}

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

static void poll_until(long wanted) {
  for (int found; ticks < wanted; ++progress) MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void sleep_until(long wanted) {
  while (ticks < wanted) {
    struct timespec left = {0, 0};
    const int result = nanosleep(&(struct timespec){100, 0}, &left);
    printf("%d %d %ld after %ld\n", result, errno == EINTR, left.tv_nsec, ticks);
    pause();
    sigset_t mask;
    sigfillset(&mask);
    sigdelset(&mask, SIGALRM);
    if (pselect(0, NULL, NULL, NULL, NULL, &mask) != -1) abort();
  }
}

// No handler may run in between.
static void guard_until(long wanted) {
  sigset_t alarm_only;
  sigemptyset(&alarm_only);
  sigaddset(&alarm_only, SIGALRM);
  while (ticks < wanted) {
    compute();
    sigprocmask(SIG_BLOCK, &alarm_only, NULL);
    const long before = ticks;
    compute();
    MPI_Wtime();
    if (ticks != before) abort();
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
  }
}

static void jump(int number) { siglongjmp(timed_out, number); }

static void bark(int number) {
  printf("watchdog at %ld, %f\n", progress, MPI_Wtime());
  fflush(stdout);
  if (getenv("BY_MPI") != NULL) MPI_Abort(MPI_COMM_WORLD, 9);
  signal(number, SIG_DFL);
  abort();
}

static void start_timer(struct sigevent event) {
  timer_t timer;
  timer_create(CLOCK_MONOTONIC, &event, &timer);
  timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 2000000}}, NULL);
}

// Divides by zero, and counts where the timer says.
static void count_there(int number, siginfo_t* info, void* context) {
  volatile double zero = 0;
  *(volatile long*)info->si_value.sival_ptr += number / zero > 0 && context != NULL ? gettid() == getpid() ? 1 : 2 : 0;
}

static void* wait_for_own_timer(void* unused) {
  volatile long found = 0;
  on(SIGRTMIN, count_there, 0);
  feenableexcept(FE_DIVBYZERO);
  start_timer((struct sigevent){.sigev_value.sival_ptr = (void*)&found,
                                .sigev_notify = SIGEV_THREAD_ID,
                                .sigev_signo = SIGRTMIN,
                                ._sigev_un._tid = gettid()});
  for (; found == 0; time(NULL)) compute();
  if (found != 2 || fegetexcept() != FE_DIVBYZERO) abort();
  return unused;
}

static void die_again(int number, siginfo_t* info, void* context) {
  if (info != NULL && context != NULL && ++ticks < 100) raise(number);
}

// What the kernel would see to.
static void be_unusual(void) {
  char signal_stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
  ualarm(1000, 0);
  pause();
  sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);

  pthread_t thread;
  pthread_create(&thread, NULL, wait_for_own_timer, NULL);
  pthread_join(thread, NULL);

  on(SIGTERM, die_again, SA_RESETHAND);
  if (fork() == 0) _exit(raise(SIGTERM));
  int status = 0;
  if (wait(&status) < 0 || status != SIGTERM) abort();

  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  sigprocmask(SIG_BLOCK, &set, NULL);
  const int descriptor = signalfd(-1, &set, 0);
  start_timer((struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR2});
  if (read(descriptor, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) < 0) abort();
}

int main(int count, char** arguments) {
  const char* how = arguments[1];
  on(SIGALRM, tick, SA_RESTART);
  on(SIGUSR1, tick, SA_RESTART);
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  int token = 0;

  if (strcmp(how, "checkpoint") == 0) {
    fprintf(stderr, "ready: %d\n", getpid());
    step_until(1);
  } else if (strcmp(how, "watchdog") == 0) {
    signal(SIGALRM, bark);
    progress = getpid();
    if (rank == 0) ualarm(50000, 0);
    MPI_Recv(&token, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (strcmp(how, "quiet") == 0) {
    signal(SIGALRM, SIG_DFL);
    alarm(1000);
    progress = getpid();
    printf("%u s were left\n", alarm(1));
    // The umask is no input, so a replay can be made to linger.
    if (umask(0) == 0) sleep(2);
    alarm(0);
  } else if (strcmp(how, "spin") == 0) {
    ualarm(1000, 0);
    while (ticks == 0) continue;
  } else if (strcmp(how, "blocked") == 0) {
    int ends[2];
    on(SIGALRM, tick, 0);
    every(20000);
    if (pipe(ends) != 0 || read(ends[0], &token, 1) != -1) abort();
    every(0);
  } else if (strcmp(how, "unusual") == 0) {
    be_unusual();
  } else if (strcmp(how, "jump") == 0) {
    signal(SIGALRM, jump);
    for (volatile int round = 0; round < 5; ++round) {
      if (sigsetjmp(timed_out, 1) != 0) continue;
      ualarm(2000, 0);
      for (;; MPI_Wtime()) compute();
    }
  } else if (strcmp(how, "taken") == 0) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    start_timer((struct sigevent){.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN});
    while (sigtimedwait(&set, NULL, &(struct timespec){0, 0}) < 0) compute();
  } else {
    every(1000);
    pthread_t thread;
    if (strcmp(how, "threads") == 0) pthread_create(&thread, NULL, idle, NULL);
    if (strcmp(how, "polls") == 0) poll_until(50);
    if (strcmp(how, "sleeps") == 0) sleep_until(10);
    if (strcmp(how, "guarded") == 0) guard_until(50);
    // The second rank waits in one call for as long as the first takes.
    if (strcmp(how, "waits") == 0 && rank == 0) poll_until(100);
    if (strcmp(how, "waits") == 0) MPI_Barrier(MPI_COMM_WORLD);
    step_until(50);
    every(0);
  }
  printf("%ld signals at %lx, work %ld\n", ticks, history, progress);
  MPI_Finalize();
}
