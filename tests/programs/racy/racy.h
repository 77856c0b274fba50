// What the phases of a generated program share: its dice, and a hash of all that chance has shown the rank.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../unseen.h"

// Everything that a thread learns goes into this, and from there into what it sends and prints.
static _Thread_local uint64_t seen;

static void see(uint64_t value) { seen = (seen ^ value) * 0x9e3779b97f4a7c15 + (seen >> 29); }

static void see_bytes(const void* bytes, size_t size) {
  for (size_t i = 0; i < size; i += 1 + size / 64) see(((const unsigned char*)bytes)[i]);
}

// The same seed gives the same program, on every rank.
static unsigned roll(uint64_t* dice, unsigned sides) {
  *dice = *dice * 6364136223846793005 + 1442695040888963407;
  return (unsigned)(*dice >> 33) % sides;
}

// The journal sees none of this, so each run and rerun has a timing of its own.
static void dawdle(void) {
  uint64_t noise = unseen_time();
  const struct timespec nap = {0, roll(&noise, 500000)};
  if (roll(&noise, 3) == 0) syscall(SYS_nanosleep, &nap, NULL);
}

// Counts a poll that failed. There are more ranks than cores.
static void idle(void) {
  see(1);
  dawdle();
}
