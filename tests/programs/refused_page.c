// refused_page FILE: takes back the pages that a file on a small disk has reserved beyond its contents, and fills that
// disk. The next store into one of them gets SIGBUS, as it does on Lustre at a quota.
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static void sum_up(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    long sums[64] = {getpid() + round};
    MPI_Allreduce(MPI_IN_PLACE, sums, 64, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (round % 10 == 0) printf("%ld\n", sums[0]);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  sum_up(50);
  static char page[4096];
  const int file = (int)syscall(SYS_open, argv[1], O_RDWR);
  const long size = syscall(SYS_lseek, file, 0, SEEK_END);
  syscall(SYS_fallocate, file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, size - 2 * sizeof page, 2 * sizeof page);
  const int filler = (int)syscall(SYS_open, "rec/filler", O_WRONLY | O_CREAT, 0600);
  while (syscall(SYS_write, filler, page, sizeof page) > 0) continue;
  sum_up(2000);
  syscall(SYS_ftruncate, filler, 0);
  puts("done");
  return MPI_Finalize();
}
