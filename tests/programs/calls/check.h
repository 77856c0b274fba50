// What the families of MPI calls share. Every value that they move derives from a salt that differs from run to run.
// They check each value that they receive, and print a digest of all of them.
#pragma once

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define UNTOUCHED (-7)

#define CHECK(condition)                                                           \
  do {                                                                             \
    if (!(condition)) {                                                            \
      fprintf(stderr, "%s:%d: rank %d: %s\n", __FILE__, __LINE__, me, #condition); \
      exit(3);                                                                     \
    }                                                                              \
  } while (0)

#define EXPECT(found, expected) CHECK(seen(found) == (expected))

static int me, peer, salt;
static _Thread_local uint64_t digest;

static inline long seen(long value) {
  digest = digest * 1000003 + value;
  return value;
}

static inline void seen_text(const char* text) {
  while (*text) seen(*text++);
}

static inline void report(const char* family) {
  printf("%s %016lx\n", family, digest);
  digest = 0;
}

// Element `i` of what `rank` sends.
static inline int item(int rank, int i) { return salt + 1000 * rank + i; }

static inline int* mine(int* buffer, int count) {
  for (int i = 0; i < count; i++) buffer[i] = item(me, i);
  return buffer;
}

static inline int* blank(int* buffer, int count) {
  for (int i = 0; i < count; i++) buffer[i] = UNTOUCHED;
  return buffer;
}

static inline int count_of(const MPI_Status* status, MPI_Datatype type) {
  int count;
  MPI_Get_count(status, type, &count);
  return count;
}

static inline void begin_checks(void) {
  MPI_Comm_rank(WORLD, &me);
  peer = 1 - me;
  uint64_t noise = 0;
  for (int i = 0; i < 8; i++) {
    MPI_Barrier(WORLD);
    noise = noise * 1000003 + (uint64_t)(MPI_Wtime() * 1e9);
  }
  salt = noise % 400000009;
  MPI_Allreduce(MPI_IN_PLACE, &salt, 1, MPI_INT, MPI_SUM, WORLD);
}
