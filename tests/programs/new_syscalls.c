// Makes requests that are newer than some releases of rr, each of which would abort the recording.
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  long features;
  char* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  printf("pid %d\n", getpid());
  printf("ARCH_GET_XCOMP_SUPP %ld\n", syscall(SYS_arch_prctl, 0x1021, &features));
  printf("epoll_pwait2 %ld\n", syscall(441, -1, page, 1, NULL, NULL, 8));
  printf("MADV_POPULATE_WRITE %d\n", madvise(page, 4096, 23));
  printf("PR_GET_AUXV %ld\n", syscall(SYS_prctl, 0x41555856, page, 4096, 0, 0));
  printf("MADV_GUARD_INSTALL %d\n", madvise(page, 4096, 102));
  printf("mseal %ld\n", syscall(462, page, 4096, 0));
  return 0;
}
