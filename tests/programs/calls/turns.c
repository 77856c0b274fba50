// One thread's call brings data that another thread reads. Rank 1 holds the main thread of rank 0 back with a message,
// which a replay delivers at once; the helper thread sleeps, there too. The argument names the case.

#include <pthread.h>
#include <unistd.h>

#include "check.h"

#ifndef BLOCKS_HELPER
#define BLOCKS_HELPER 0
#endif

static MPI_Win window;
static int* cell;
static int fetched = UNTOUCHED;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void tell(int tag) { MPI_Send(NULL, 0, MPI_BYTE, peer, tag, WORLD); }
static void hear(int tag) { MPI_Recv(NULL, 0, MPI_BYTE, peer, tag, WORLD, MPI_STATUS_IGNORE); }

static void* help(void* what) {
  usleep(200000);
  if (strcmp(what, "fetch") == 0) MPI_Get(&fetched, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
  pthread_mutex_lock(&mutex);
  hear(1);
  tell(2);
  pthread_mutex_unlock(&mutex);
  return NULL;
}

int main(int argc, char** argv) {
  int level;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
  begin_checks();
  // MPICH 4.0.2 misplaces windows that are not a multiple of 16 bytes.
  MPI_Win_allocate(16, sizeof *cell, MPI_INFO_NULL, WORLD, &cell, &window);
  *cell = item(me, 0);
  MPI_Win_lock_all(0, window);
  MPI_Barrier(WORLD);
  if (me == 1) {
    hear(0);
    const int value = salt + 7;
    MPI_Put(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
    tell(1);
    hear(2);
    tell(3);
  } else {
    pthread_t helper;
    tell(0);
    if (BLOCKS_HELPER) pthread_mutex_lock(&mutex);
    pthread_create(&helper, NULL, help, argv[1]);
    hear(3);
    if (BLOCKS_HELPER) pthread_mutex_unlock(&mutex);
    MPI_Win_flush(1, window);
    if (!BLOCKS_HELPER) EXPECT(*cell, salt + 7);
    if (strcmp(argv[1], "fetch") == 0) EXPECT(fetched, item(1, 0));
    pthread_join(helper, NULL);
  }
  seen(salt);
  report("turns");
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
  MPI_Finalize();
  return 0;
}
