// Spins until somebody else writes to its memory.
#include <stdio.h>
#include <unistd.h>

static volatile char written;

int main(void) {
  printf("%d %p\n", getpid(), (void*)&written);
  fflush(stdout);
  while (!written) continue;
  return 0;
}
