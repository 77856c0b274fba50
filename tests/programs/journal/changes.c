// Changes files in every way, and signals the process whose pid it is given.
#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t signals_caught;
static void count_signal(int number) { signals_caught += number == SIGUSR1; }

static void put(const char* path, const char* mode, double value) {
  FILE* file = fopen(path, mode);
  fprintf(file, "%.9f\n", value);
  printf("%s has %ld bytes\n", path, ftell(file));
  fclose(file);
}

static void show(const char* path) {
  char line[64];
  FILE* file = fopen(path, "r+");
  while (fgets(line, sizeof line, file)) printf("%s: %s", path, line);
  fclose(file);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  put("overwritten", "w", MPI_Wtime());
  put("log", "a", MPI_Wtime());
  put("log", "a", MPI_Wtime());
  show("log");
  show("input");
  printf("mkdir %d\n", mkdir("results", 0700));
  put("results/draft", "wx", MPI_Wtime());
  printf("rename %d\n", rename("results/draft", "results/final"));
  show("results/final");
  printf("remove %d\n", remove("removed"));
  printf("truncate %d\n", truncate("truncated", 1));
  printf("chmod %d\n", chmod("input", 0400));
  printf("lchmod %d\n", lchmod("input", 0400));
  printf("lutimes %d\n", lutimes("input", NULL));
  printf("symlink %d\n", symlink("linked", "link"));
  put("link", "w", MPI_Wtime());
  fflush(stdout);
  printf("system %d\n", system("echo child > by-child && cat by-child && rm removed-by-child"));
  // No interposer sees this one.
  const long raw = syscall(SYS_openat, AT_FDCWD, "raw", O_WRONLY | O_TRUNC);
  close((int)raw);

  signal(SIGUSR1, count_signal);
  printf("kill self %d\n", kill(getpid(), SIGUSR1));
  printf("kill other %d\n", kill(atoi(argv[1]), SIGUSR1));
  printf("caught %d\n", signals_caught);
  MPI_Finalize();
}
