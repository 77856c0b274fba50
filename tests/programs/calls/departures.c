// A short exchange of two ranks. Built with -DCHANGE=n, rank 0 departs from it in one way; its argument names
// something for it to do that a replay cannot.

#include <sys/mman.h>

#include "check.h"

#ifndef CHANGE
#define CHANGE 0
#endif

static void share_memory(MPI_Comm comm) {
  int* memory;
  MPI_Win win;
  MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &memory, &win);
  int *found, unit;
  MPI_Aint size;
  MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &found);
  CHECK(size == sizeof(int) && unit == sizeof(int) && (me > 0 || found == memory));
  MPI_Win_free(&win);
}

static void give_up(MPI_Comm* comm, int* code, ...) {
  printf("error %d\n", *code);
  MPI_Abort(*comm, 9);
}

static void act(const char* program, const char* what) {
  static int late;
  MPI_Request request;
  if (strcmp(what, "share") == 0) share_memory(WORLD);
  if (strcmp(what, "share-on-node") == 0) {
    for (int i = 0; i < 2; i++) {
      MPI_Comm node;
      MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
      share_memory(node);
      MPI_Comm_free(&node);
    }
  }
  if (strcmp(what, "tool") == 0) {
    MPI_T_init_thread(MPI_THREAD_SINGLE, &late);
    for (int i = 0; i < 2; i++) MPI_T_cvar_get_num(&late);
    MPI_T_finalize();
  }
  if (strcmp(what, "device") == 0) {
    MPI_Irecv(mmap(NULL, 4, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, MPI_INT, peer, 9, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  if (strcmp(what, "spawn") == 0) {
    MPI_Comm child;
    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &child, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&child);
  }
  if (strcmp(what, "abort-in-handler") == 0) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(give_up, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (me == 0) MPI_Send(&late, 1, MPI_INT, 99, 0, WORLD);
  }
  if (strcmp(what, "poll") == 0) {
    for (int i = 0; i < 200000; i++) MPI_Iprobe(peer, 9, WORLD, &late, MPI_STATUS_IGNORE);
  }
}

int main(int argc, char** argv) {
  int data[2];
  MPI_Comm comm;
  MPI_Init(&argc, &argv);
  setvbuf(stdout, NULL, _IOLBF, 0);
  MPI_Comm_get_parent(&comm);
  if (comm != MPI_COMM_NULL) return MPI_Comm_disconnect(&comm), MPI_Finalize();
  begin_checks();
  mine(data, 2)[0] += CHANGE == 1;
  if (CHANGE == 2) MPI_Barrier(WORLD);                                                       // another call
  if (me == 0) MPI_Send(data, 1 + (CHANGE == 3), MPI_INT, CHANGE != 4, CHANGE == 5, WORLD);  // the send
  if (me == 1) MPI_Recv(data, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
  MPI_Comm_split(WORLD, CHANGE == 6, 0, &comm);  // the split
  MPI_Comm_free(&comm);
  printf("before %d\n", salt);
  for (int i = 1; i < argc; i++) act(argv[0], argv[i]);
  printf("after\n");
  MPI_Finalize();
  return 0;
}
