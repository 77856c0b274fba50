// Prints the answers to requests whose numbers do not say that they write memory.
//
// With -DLUSTRE it is a library that answers LL_IOC_LOV_GETSTRIPE. As with Lustre it is the kernel that writes the
// fields, unknown to rr: each is the block size of the file.
#include <fcntl.h>
#include <linux/fs.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GET_STRIPE _IOW('f', 155, long)

struct Layout {
  uint32_t magic, pattern, object[4], stripe_size;
  uint16_t stripe_count, first_stripe;
  struct {
    uint32_t object[5], server;
  } stripes[3];
};

int ioctl(int fd, unsigned long request, void* argument);

#ifdef LUSTRE
int ioctl(int fd, unsigned long request, void* argument) {
  if (request != GET_STRIPE) return syscall(SYS_ioctl, fd, request, argument);
  struct Layout* layout = argument;
  layout->stripe_count = 3;
  return syscall(SYS_ioctl, fd, FIGETBSZ, &layout->stripe_size) |
         syscall(SYS_ioctl, fd, FIGETBSZ, &layout->stripes[2].server);
}
#else
#include <mpi.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  const int file = open(argv[0], O_RDONLY);
  int block = 0;
  struct Layout layout = {.magic = 0x0bd10bd0};
  if (ioctl(file, FIGETBSZ, &block) != 0 || ioctl(file, GET_STRIPE, &layout) != 0) return 1;
  printf("%d %u %u %d\n", block, layout.stripe_size, layout.stripes[2].server, getpid());
  return MPI_Finalize();
}
#endif
