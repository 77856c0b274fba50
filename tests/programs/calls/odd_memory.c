// Gives MPI memory that cannot all be read, where the library never looks. The argument names the case.

#include <sys/mman.h>

#include "check.h"

enum { kSize = 1 << 20 };

static char* half_readable(void) {
  char* memory = mmap(NULL, kSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(memory, kSize / 2, PROT_READ | PROT_WRITE);
  return memory;
}

static void overlong_sends(void) {
  char* memory = half_readable();
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  for (int i = 0; i < 2; i++) {
    if (me == 0) MPI_Send(memory, kSize, MPI_BYTE, 1, 0, WORLD);
    if (me == 1) CHECK(MPI_Recv(memory, 1000, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS);
  }
}

static void unmapped_windows(void) {
  for (int size = 64; size <= kSize; size *= 128) {
    MPI_Win window;
    void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win_create(memory, size, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Barrier(WORLD);
    mprotect(memory, size, PROT_NONE);
    MPI_Barrier(WORLD);
    MPI_Win_free(&window);
  }
}

static void overlong_window(void) {
  MPI_Win window;
  MPI_Win_create(half_readable(), kSize, 1, MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

static void unmapped_before_wait(void) {
  char* memory = half_readable();
  MPI_Request request;
  MPI_Irecv(memory, 1, MPI_INT, peer, 0, WORLD, &request);
  MPI_Ssend(&salt, 1, MPI_INT, peer, 0, WORLD);
  MPI_Barrier(WORLD);
  mprotect(memory, kSize, PROT_NONE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Prints how much of the heap a hundred attachments take, which Open MPI's limit on them goes by.
static void attachments(void) {
  static char memory[100][8];
  MPI_Win window;
  MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window);
  for (int i = 0; i < 100000; i++) CHECK(malloc(8));  // Fills the holes that the library has left.
  const char* first = malloc(8);
  for (int i = 0; i < 100; i++) MPI_Win_attach(window, memory[i], 8);
  printf("heap %ld\n", (long)((char*)malloc(8) - first));
  MPI_Win_free(&window);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  setvbuf(stdout, NULL, _IOLBF, 0);
  begin_checks();
  printf("salt %d\n", salt);
  if (strcmp(argv[1], "overlong-sends") == 0) overlong_sends();
  if (strcmp(argv[1], "unmapped-windows") == 0) unmapped_windows();
  if (strcmp(argv[1], "overlong-window") == 0) overlong_window();
  if (strcmp(argv[1], "unmapped-before-wait") == 0) unmapped_before_wait();
  if (strcmp(argv[1], "attachments") == 0) attachments();
  if (strcmp(argv[1], "wild-counts") == 0 && me == 0) {
    MPI_Allgatherv(&salt, 1, MPI_INT, &salt, (int*)half_readable() + kSize / 8, (int[]){0, 0}, MPI_INT, WORLD);
  }
  MPI_Barrier(WORLD);
  printf("survived\n");
  if (argc > 2 && me == 0) *(volatile char*)(half_readable() + kSize / 2) = 1;
  MPI_Finalize();
  return 0;
}
