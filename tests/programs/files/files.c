// Reads, writes and reads back files, in the way that its first argument names. What it writes differs from run to run.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../unseen.h"

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, strerror(errno)), exit(3)

enum { kBlock = 256 << 10 };

static int rank, size, next;
static uint64_t state;
static uint64_t block[kBlock / 8];

static void* fill(void) {
  for (size_t i = 0; i < kBlock / 8; ++i) block[i] = state = state * 6364136223846793005U + 1442695040888963407U;
  return block;
}

// What is read decides all that is written later.
static void show(const char* what, const void* data, size_t bytes) {
  for (size_t i = 0; i < bytes; i += 7) state = state * 31 + ((const unsigned char*)data)[i];
  printf("%s: %zu bytes, %016lx\n", what, bytes, state);
}

static void meet(void) { MPI_Barrier(MPI_COMM_WORLD); }

static const char* numbered(const char* stem, int number) {
  static char name[64];
  snprintf(name, sizeof name, "%s.%d", stem, number);
  return name;
}

static void load(const char* name) {
  FILE* file = fopen(name, "r");
  CHECK(file);
  show(name, block, fread(block, 1, kBlock, file));
  fclose(file);
}

static void save(const char* name, const char* mode, size_t bytes) {
  FILE* file = fopen(name, mode);
  CHECK(file && fwrite(fill(), 1, bytes, file) == bytes && fclose(file) == 0);
}

static void exchange_parts(void) {
  char draft[] = "results/draft-XXXXXX";
  const int file = mkstemp(draft);
  CHECK(write(file, fill(), kBlock) == kBlock && close(file) == 0 &&
        rename(draft, numbered("results/part", rank)) == 0);
  meet();
  load(numbered("results/part", next));
  meet();
}

static void exchange_in_one_file(void) {
  const int file = open("results/common", O_RDWR | O_CREAT, 0644);
  CHECK(pwrite(file, fill(), kBlock, (off_t)rank * kBlock) == kBlock);
  meet();
  show("common", block, pread(file, block, kBlock, (off_t)next * kBlock));
  close(file);
  meet();
}

static void use_scratch_file(void) {
  FILE* file = fopen(numbered("scratch", rank), "w+");
  CHECK(file && unlink(numbered("scratch", rank)) == 0 && fwrite(fill(), kBlock, 1, file) == 1);
  rewind(file);
  show("scratch", block, fread(block, 1, kBlock, file));
  fclose(file);
}

static void posix(void) {
  load("input");
  load("restart");
  meet();
  if (rank == 0) {
    save("restart", "w", 3000);
    save("patched", "r+", 10);
    CHECK(mkdir("results", 0755) == 0 && rename("old", "results/older") == 0 && unlink("stale") == 0);
    CHECK(rmdir("empty") == 0 && truncate("long", 5) == 0);
  }
  for (int turn = 0; turn < size; ++turn, meet()) {
    if (turn == rank) save("log", "a", 20);
  }
  load("restart");
  load("results/older");
  printf("stale is %s\n", access("stale", F_OK) == 0 ? "there" : "gone");
  exchange_parts();
  exchange_in_one_file();
  use_scratch_file();
  if (rank == 0) CHECK(system("cat results/part.* log > joined; rm doomed") == 0);
  meet();
  const int joined = open("joined", O_RDONLY);
  const void* mapped = mmap(NULL, kBlock, PROT_READ, MAP_SHARED, joined, 0);
  CHECK(mapped != MAP_FAILED);
  show("joined", mapped, kBlock);
}

static MPI_File open_together(const char* name, int mode) {
  MPI_File file;
  CHECK(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
  return file;
}

static void read_block(const char* what, MPI_File file, int number) {
  CHECK(MPI_File_read_at_all(file, (MPI_Offset)number * kBlock, block, kBlock, MPI_BYTE, MPI_STATUS_IGNORE) == 0);
  show(what, block, kBlock);
}

static void write_block(MPI_File file) {
  CHECK(MPI_File_write_at_all(file, (MPI_Offset)rank * kBlock, fill(), kBlock, MPI_BYTE, MPI_STATUS_IGNORE) == 0);
}

static void load_together(const char* name) {
  MPI_File file = open_together(name, MPI_MODE_RDONLY);
  read_block(name, file, next);
  MPI_File_close(&file);
  meet();
}

static void save_together(const char* name) {
  MPI_File file = open_together(name, MPI_MODE_WRONLY | MPI_MODE_CREATE);
  MPI_File_set_size(file, 0);
  write_block(file);
  MPI_File_close(&file);
  meet();
}

static void mpi_io(void) {
  load_together("input");
  load_together("restart");
  save_together("restart");
  load_together("restart");
  load("restart");

  MPI_File file = open_together("patched", MPI_MODE_RDWR);
  read_block("patched", file, rank);
  write_block(file);
  MPI_File_close(&file);

  file = open_together("log", MPI_MODE_WRONLY | MPI_MODE_APPEND);
  MPI_File_write_ordered(file, fill(), 20, MPI_BYTE, MPI_STATUS_IGNORE);
  MPI_File_close(&file);

  file = open_together("scratch", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE);
  write_block(file);
  MPI_File_sync(file), meet(), MPI_File_sync(file);
  read_block("scratch", file, next);
  MPI_File_close(&file);

  file = open_together("new", MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_EXCL);
  write_block(file);
  MPI_File_close(&file);
  CHECK(MPI_File_open(MPI_COMM_WORLD, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS);
  if (rank == 0) CHECK(MPI_File_delete("stale", MPI_INFO_NULL) == MPI_SUCCESS);
}

static void churn(int steps) {
  mkdir("results", 0755);
  for (int step = 0; step < steps; ++step) {
    save(numbered("own", rank), "w", kBlock);
    load(numbered("own", rank));
    exchange_parts();
    exchange_in_one_file();
    use_scratch_file();
    save_together("together");
    load_together("together");
  }
}

// Writes a number that no recording holds, and reads it back without using it.
static void drift(void) {
  FILE* file = fopen(numbered("own", rank), "w");
  fill();
  block[0] = unseen_time();
  CHECK(file && fwrite(block, kBlock, 1, file) == 1 && fclose(file) == 0);
  file = fopen(numbered("own", rank), "r");
  CHECK(file && fread(block, kBlock, 1, file) == 1 && unlink(numbered("own", rank)) == 0);
  show("own", block + 1, 100);
}

// Ranks take turns through files alone, and the first is slow.
static void relay(void) {
  if (rank > 0) {
    while (access(numbered("done", rank - 1), F_OK) != 0) usleep(1000);
    load("log");
  } else {
    for (int round = 0; round < 300; ++round) fill();
  }
  save("log", "a", 20);
  save(numbered("done", rank), "w", 0);
  show("relay", fill(), 100);
}

static void restart(const char* how) {
  const int together = strstr(how, "mpi") != NULL;
  together ? load_together("restart") : load("restart");
  meet();
  const char* name = strstr(how, "replace") ? "draft" : "restart";
  if (strstr(how, "keep")) return;
  if (together) save_together(name);
  if (!together && rank == 0) save(name, "w", kBlock);
  if (rank == 0) CHECK(rename(name, "restart") == 0);
}

// Each host has a disk of its own at `directory`.
static void local(const char* directory) {
  CHECK(chdir(directory) == 0);
  save("state", "w", kBlock);
  meet();
  load("state");
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  next = (rank + 1) % size;
  CHECK(getentropy(&state, sizeof state) == 0);
  if (strcmp(argv[1], "posix") == 0) posix();
  if (strcmp(argv[1], "mpi-io") == 0) mpi_io();
  if (strcmp(argv[1], "churn") == 0) churn(atoi(argv[2]));
  if (strcmp(argv[1], "drift") == 0) drift();
  if (strcmp(argv[1], "relay") == 0) relay();
  if (strcmp(argv[1], "restart") == 0) restart(argv[2]);
  if (strcmp(argv[1], "local") == 0) local(argv[2]);
  MPI_Finalize();
  return 0;
}
