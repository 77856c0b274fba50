// Makes free() abort with its lock held. The handler then opens the executable, as Fortran's does for a backtrace.
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char message[64];

static void handle(int number) {
  if (number == SIGABRT && open("/proc/self/exe", O_RDONLY) >= 0) write(STDOUT_FILENO, message, strlen(message));
  _exit(7);
}

static void* nothing(void* argument) { return argument; }

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  snprintf(message, sizeof message, "handler opened it in %d\n", getpid());
  signal(SIGABRT, handle);
  pthread_t thread;  // malloc takes no lock until there has been a second thread.
  pthread_create(&thread, NULL, nothing, NULL);
  pthread_join(thread, NULL);
  void* volatile block = malloc(50000);
  void* volatile neighbour = malloc(50000);
  free(block);
  free(block);
  free(neighbour);
}
