// The main thread spins until another has slept.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int started, done;

static void* sleep_then_act(void* unused) {
  while (!started) usleep(1000);
  done = 1;
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, sleep_then_act, NULL);
  started = 1;
  while (!done) continue;
  return pthread_join(thread, NULL);
}
