// Crashes without MPI, in the way that argv[1] names. Tests find each line by the word in its comment.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int* volatile nowhere;
static volatile int zero;
static sigjmp_buf recovery;

static void say(const char* text) { (void)!write(STDOUT_FILENO, text, strlen(text)); }

static void* fault(void* unused) {
  *nowhere = 1;  // @fault
  return unused;
}

static int recurse(int depth) { return zero ? depth : recurse(depth + 1) + 1; }  // @recurse

static void report_and_abort(int signal_number, siginfo_t* info, void* context) {
  say(signal_number == SIGSEGV && info->si_code == SEGV_MAPERR && context ? "handled\n" : "wrong arguments\n");
  abort();
}

static void report_and_raise(int signal_number) {
  say("handled\n");
  signal(signal_number, SIG_DFL);
  raise(signal_number);
}

static void recover(int signal_number) { siglongjmp(recovery, signal_number); }

static void abort_on_smashed_stack(void) {
  uintptr_t* frame = __builtin_frame_address(0);
  frame[0] = frame[1] = 0x4141414141;
  abort();  // @smashed
}

static void print_actions(void) {
  struct sigaction action = {.sa_handler = recover, .sa_flags = SA_NODEFER};
  struct sigaction old;
  sigaction(SIGSEGV, &action, &old);
  printf("default %d, flags %d\n", old.sa_handler == SIG_DFL, old.sa_flags & (SA_SIGINFO | SA_ONSTACK));
  sigaction(SIGSEGV, NULL, &old);
  printf("own %d, flags %x\n", old.sa_handler == recover, old.sa_flags);
  printf("own %d\n", signal(SIGSEGV, SIG_DFL) == recover);
  fflush(stdout);
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  if (!strcmp(way, "abort")) abort();                     // @abort
  if (!strcmp(way, "divide")) return argc / zero;         // @divide
  if (!strcmp(way, "libc")) return atoi((char*)nowhere);  // @libc
  if (!strcmp(way, "jump")) ((void (*)(void))nowhere)();  // @jump
  if (!strcmp(way, "overflow")) return recurse(0);
  if (!strcmp(way, "smashed")) abort_on_smashed_stack();
  if (!strcmp(way, "actions")) print_actions();
  if (!strcmp(way, "handler-raises")) signal(SIGSEGV, report_and_raise);
  if (!strcmp(way, "handler-aborts")) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = report_and_abort, .sa_flags = SA_SIGINFO | SA_RESETHAND}, 0);
  }
  if (!strcmp(way, "recovers")) {
    signal(SIGSEGV, recover);
    for (volatile int i = 0; i < 1000; ++i) {
      if (!sigsetjmp(recovery, 1)) *nowhere = 2;
    }
    say("recovered\n");
    signal(SIGSEGV, SIG_DFL);
  }
  if (!strcmp(way, "thread")) {
    pthread_t thread;
    pthread_create(&thread, NULL, fault, NULL);
    pthread_join(thread, NULL);
  }
  fault(NULL);
}
