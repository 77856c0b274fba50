// Signals meet a thread that computes, and no register tells its steps apart. The argument says what it does next.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

enum { kTimerValue = 42, kLong = 30000000 };

static volatile long steps, steps_left, arrivals, wrong_infos;
static volatile unsigned long moments;
static int channel[2];

static void arrive(int number, siginfo_t* info, void* context) {
  (void)context;
  moments = moments * 31 + steps;
  ++arrivals;
  wrong_infos += number == SIGRTMIN ? info->si_code != SI_TIMER || info->si_value.sival_int != kTimerValue
                                    : info->si_code != SI_KERNEL || info->si_errno != 0;
}

static void compute(long count) {
  steps_left = count;
  __asm__ volatile("1: incq %0; decq %1; jnz 1b" : "+m"(steps), "+m"(steps_left));
}

static void mask(int how, int number) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, number);
  pthread_sigmask(how, &set, NULL);
}

// This timer runs only while the program computes.
static void compute_through_signal(void) {
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 1000}, NULL);
  compute(kLong);
}

// rr buffers some of these calls, one of which blocks, and not others.
static void* exchange(void* is_writer) {
  for (int round = 0; round < 200; ++round) {
    char byte = 0;
    compute(100000);
    clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
    compute(100000);
    mask(round % 2 ? SIG_UNBLOCK : SIG_BLOCK, SIGRTMIN);
    compute(100000);
    if ((is_writer ? write(channel[1], &byte, 1) : read(channel[0], &byte, 1)) != 1) _exit(1);
    compute(100000);
    sched_yield();
  }
  return NULL;
}

static void* compute_and_end(void* unused) {
  mask(SIG_UNBLOCK, SIGVTALRM);
  compute_through_signal();
  return unused;
}

int main(int argc, char** argv) {
  const char* way = argv[argc - 1];
  const struct sigaction action = {.sa_sigaction = arrive, .sa_flags = SA_SIGINFO | SA_RESTART};
  sigaction(SIGALRM, &action, NULL);
  sigaction(SIGVTALRM, &action, NULL);
  sigaction(SIGRTMIN, &action, NULL);
  pthread_t other;
  if (strcmp(way, "ticks") == 0) {
    timer_t timer;
    struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = kTimerValue};
    if (pipe(channel) != 0 || timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return 1;
    timer_settime(timer, 0, &(struct itimerspec){{0, 7000000}, {0, 7000000}}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 3000}, {0, 3000}}, NULL);
    pthread_create(&other, NULL, exchange, channel);
    exchange(NULL);
    pthread_join(other, NULL);
    timer_delete(timer);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  } else if (strcmp(way, "ends") == 0) {
    mask(SIG_BLOCK, SIGVTALRM);
    pthread_create(&other, NULL, compute_and_end, NULL);
    pthread_join(other, NULL);
    mask(SIG_UNBLOCK, SIGVTALRM);
  } else if (strcmp(way, "ignores") == 0) {
    signal(SIGVTALRM, SIG_IGN);
    compute_through_signal();
    signal(SIGALRM, SIG_IGN);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until = (struct timespec){until.tv_sec + until.tv_nsec / 900000000, (until.tv_nsec + 100000000) % 1000000000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  } else {
    compute_through_signal();
    // By number, since mpirr's own sigaction() begins with another call.
    if (strcmp(way, "resets") == 0) syscall(SYS_rt_sigaction, SIGVTALRM, (long[4]){0}, NULL, sizeof(long));
    mask(SIG_BLOCK, SIGVTALRM);
    compute(1000);
    mask(SIG_UNBLOCK, SIGVTALRM);
  }
  nanosleep(&(struct timespec){0}, NULL);
  printf("pid %d: %ld signals, %ld wrong, at %lx\n", getpid(), arrivals, wrong_infos, moments);
  return 0;
}
