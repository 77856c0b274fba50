// The main thread keeps another from running, in the way that the argument names.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static atomic_int started, done, turn;
static long turns;

// Each comes back to its loop with the registers that it had there before.
static void take_turns(int own) {
  for (int left = 10; left > 0; --left) {
    while (turn != own) continue;
    turns = 3 * turns + own;
    turn = !own;
  }
}

static void* sleep_then_act(void* alternates) {
  while (!started) usleep(1000);
  if (alternates) take_turns(1);
  done = 1;
  return NULL;
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  printf("pid %d\n", getpid());
  fflush(stdout);
  pthread_t thread;
  pthread_create(&thread, NULL, sleep_then_act, strcmp(way, "alternate") == 0 ? &turn : NULL);
  usleep(5000);
  started = 1;
  if (strcmp(way, "alternate") == 0) {
    take_turns(0);
  } else if (strcmp(way, "count") == 0) {
    while (!done) ++turns;
  } else if (strcmp(way, "count-in-frame") == 0) {
    long own = 0;
    while (!done) ++own;
    turns = own;
  } else if (strcmp(way, "back-off") == 0) {
    while (!done) {
      for (int i = 0; i < 50; ++i) __builtin_ia32_pause();
    }
  } else if (strcmp(way, "clock") == 0) {
    for (struct timespec now; !done; ++turns) clock_gettime(CLOCK_MONOTONIC, &now);
  } else if (strcmp(way, "file") == 0) {
    while (!done && access("/nonexistent", F_OK) != 0) ++turns;
  } else if (strcmp(way, "system-call") == 0) {
    while (!done) turns += getsid(0) > 0;
  } else if (strcmp(way, "socket") == 0) {
    int ends[2];
    char byte;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    while (!done) turns += recv(ends[0], &byte, 1, MSG_DONTWAIT) < 0;
  } else if (strcmp(way, "work") == 0) {
    for (volatile double sum = 0; sum < 5e8;) sum += 1;
  } else if (strcmp(way, "work-until-done") == 0) {
    for (volatile double sum = 0; !done && sum >= 0;) sum += 1;
  } else if (strcmp(way, "whole-numbers") == 0) {
    for (volatile long left = 1000000000; left > 0; --left) continue;
  } else {
    while (!done) continue;
  }
  pthread_join(thread, NULL);
  printf("done after %ld\n", turns);
  return 0;
}
