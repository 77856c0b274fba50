// Counts rounds in a variable, and in each kind of thing that a fork shares with its parent.
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

enum { kRounds = 12, kFilesInRound = 30 };
long rounds, anonymous, mapped, window, segment, nameless, piped, events, files, renamed;

static long* map(int descriptor) {
  if (descriptor >= 0 && ftruncate(descriptor, 4096) != 0) abort();
  return mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | (descriptor < 0 ? MAP_ANONYMOUS : 0), descriptor, 0);
}

// The count waits in the channel during some rounds, and in memory during the others.
static long pass_on(int reading, int writing, long count) {
  if (rounds % 2 == 0 && read(reading, &count, sizeof count) != sizeof count) abort();
  ++count;
  if (rounds % 2 == 1 && write(writing, &count, sizeof count) != sizeof count) abort();
  return count;
}

static long append(int descriptor) {
  if (write(descriptor, "x", 1) != 1) abort();
  return lseek(descriptor, 0, SEEK_CUR);
}

static void write_files(void) {
  for (int i = 0; i < kFilesInRound; ++i) {
    char name[32];
    sprintf(name, "dump.%ld.%d", rounds, i);
    fclose(fopen(name, "w"));
  }
  ++files;
}

static void counted(void) {}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  long *in_window, *in_anonymous = map(-1), *in_file = map(open("state", O_RDWR | O_CREAT | O_TRUNC, 0600));
  MPI_Win shared;
  MPI_Win_allocate_shared(4096, 8, MPI_INFO_NULL, MPI_COMM_SELF, &in_window, &shared);
  *in_window = 0;
  const int id = shmget(IPC_PRIVATE, 4096, 0600), counter = eventfd(0, 0);
  long* in_segment = shmat(id, NULL, 0);
  shmctl(id, IPC_RMID, NULL);
  const int unnamed = fileno(tmpfile()), log = open("log.a", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  int ends[2];
  if (pipe(ends) != 0) abort();
  while (++rounds <= kRounds) {
    usleep(70000);  // Time for a checkpoint.
    MPI_Barrier(MPI_COMM_WORLD);
    anonymous = ++*in_anonymous;
    mapped = ++*in_file;
    window = ++*in_window;
    segment = ++*in_segment;
    nameless = append(unnamed);
    piped = pass_on(ends[0], ends[1], piped);
    events = pass_on(counter, counter, events);
    rename(rounds % 2 ? "log.a" : "log.b", rounds % 2 ? "log.b" : "log.a");
    renamed = append(log);
    write_files();
    counted();
  }
  abort();
}
