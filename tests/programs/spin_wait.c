// The main thread keeps another from running, with no system call. It only spins, or counts its turns, or works.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static atomic_int started, done;

static void* sleep_then_act(void* unused) {
  while (!started) usleep(1000);
  done = 1;
  return unused;
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  printf("pid %d\n", getpid());
  fflush(stdout);
  pthread_t thread;
  pthread_create(&thread, NULL, sleep_then_act, NULL);
  usleep(5000);
  started = 1;
  if (strcmp(way, "count") == 0) {
    register long turns = 0;
    while (!done) ++turns;
    printf("%ld turns\n", turns);
  } else if (strcmp(way, "work") == 0) {
    for (volatile double sum = 0; sum < 5e8;) sum += 1;
  } else {
    while (!done) continue;
  }
  pthread_join(thread, NULL);
  puts("done");
  return strcmp(way, "fail") == 0 ? 3 : 0;
}
