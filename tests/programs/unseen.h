// An input that the journal does not see.
#pragma once

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static inline unsigned long long unseen_time(void) {
  struct timespec now;
  syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
  return now.tv_sec * 1000000000ULL + now.tv_nsec;
}
