// A timer ends a compute loop, or with an argument a wait in the kernel. No register tells the loop's steps apart.
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t expired;
static volatile long steps;

static void expire(int number) {
  expired = number;
#ifdef CRASH
  *(volatile int*)NULL = 1;
#endif
}

int main(int argc, char** argv) {
  (void)argv;
  printf("pid %d\n", getpid());
  fflush(stdout);
  sigset_t alarm, original;
  sigemptyset(&alarm);
  sigaddset(&alarm, SIGALRM);
  if (argc > 1) sigprocmask(SIG_BLOCK, &alarm, &original);
  signal(SIGALRM, expire);
  signal(SIGVTALRM, expire);
  // The second timer runs only while the program computes.
  setitimer(argc > 1 ? ITIMER_REAL : ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
  if (argc > 1) sigsuspend(&original);
  while (!expired) __asm__ volatile("incq %0" : "+m"(steps));
  printf("%ld steps\n", steps);
  return 0;
}
