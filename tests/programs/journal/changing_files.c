// Reads, maps and runs files that change while the job runs. Each line of output holds a pid.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static long sum_of(FILE* file) {
  long sum = 0;
  for (long number; fscanf(file, "%ld", &number) == 1;) sum += number;
  fclose(file);
  return sum;
}

static void append_pid(FILE* file) {
  fprintf(file, "%d\n", getpid());
  fflush(file);
}

static void read_own_writes(void) {
  FILE* early_reader = fopen("numbers", "r");
  FILE* writer = fopen("numbers", "a");
  FILE* late_reader = fopen("numbers", "r");
  append_pid(writer);
  printf("opened before the writer %ld\n", sum_of(early_reader));
  printf("opened after it %ld\n", sum_of(late_reader));
  fclose(writer);
}

static void read_peers_writes(int rank) {
  const int file = open("common", O_RDWR | O_CREAT, 0600);
  FILE* stream = fopen("common", "r");
  const int pid = getpid();
  MPI_Barrier(MPI_COMM_WORLD);
  if (pwrite(file, &pid, sizeof pid, rank * sizeof pid) < 0) abort();
  MPI_Barrier(MPI_COMM_WORLD);
  fseek(stream, 0, SEEK_END);
  printf("sizes %ld %ld\n", (long)lseek(file, 0, SEEK_END), ftell(stream));
  const int* pids = mmap(NULL, 2 * sizeof pid, PROT_READ, MAP_PRIVATE, file, 0);
  printf("mapped %d %d\n", pids[0], pids[1]);
  int first = 0;
  if (pread(fcntl(file, F_DUPFD_CLOEXEC, 0), &first, sizeof first, (1 - rank) * sizeof pid) < 0) abort();
  printf("duplicate %d\n", first);
}

static void run_own_code(void) {
  char script[] = "./script-XXXXXX";
  FILE* file = fopen(mktemp(script), "w");
  fprintf(file, "#!/bin/sh\necho script %d\ncp plugin.so copy.so\n", getpid());
  fchmod(fileno(file), 0700);
  fclose(file);
  fflush(stdout);
  if (system(script) != 0) abort();
  printf("loaded %d as %s\n", dlopen("./copy.so", RTLD_NOW) != NULL, tmpnam(NULL));
  unlink(script);
  unlink("copy.so");
}

static void map_nameless_file(void) {
  char name[] = "nameless-XXXXXX";
  const int file = mkstemp(name), pid = getpid();
  if (unlink(name) != 0 || ftruncate(file, 4096) != 0) abort();
  const volatile int* mapped = mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0);
  if (pwrite(file, &pid, sizeof pid, 0) < 0) abort();
  printf("nameless %d\n", *mapped);
}

// As Fortran does it: for reading too, and without truncating.
static void overwrite_large_file(int reads_first) {
  const int file = open("large", O_RDWR);
  int pid = getpid();
  if (reads_first && read(file, &pid, sizeof pid) < 0) abort();
  printf("wrote %zd\n", write(file, &pid, sizeof pid));
}

static void read_directly(void) {
  char* block = aligned_alloc(4096, 4096);
  const int file = open("direct", O_RDONLY | O_DIRECT);  // Some file systems refuse it.
  printf("direct %zd\n", read(file, block, 4096));
}

int main(int argc, char** argv) {
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  read_peers_writes(rank);
  if (rank == 0) {
    read_own_writes();
    run_own_code();
    map_nameless_file();
    read_directly();
    overwrite_large_file(argc > 1);
  }
  MPI_Finalize();
}
