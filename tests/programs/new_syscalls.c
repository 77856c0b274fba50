// Makes requests that some release of rr does not know, each of which would abort the recording. Their arguments are
// such that no kernel acts on them. Prints how many there were of each kind, and how many failed as unknown.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static int tried, unknown;

static void count(long result, int error) {
  ++tried;
  unknown += result == -1 && errno == error;
}

// Past libc, and with the number in a register that rr compares.
static long call_directly(long number) {
  long result = number;
  __asm__ volatile("syscall" : "+a"(result) : "b"(number), "D"(-1L), "S"(-1L), "d"(-1L) : "rcx", "r11", "memory");
  errno = -result;
  return result < 0 ? -1 : result;
}

static void report(const char* kind) {
  printf("%s: %d of %d\n", kind, unknown, tried);
  tried = unknown = 0;
}

int main(void) {
  static const int calls[] = {SYS_move_pages,
                              SYS_migrate_pages,
                              SYS_preadv2,
                              SYS_pwritev2,
                              SYS_mlock2,
                              SYS_vmsplice,
                              SYS_tee,
                              SYS_futimesat,
                              SYS_sched_rr_get_interval,
                              SYS_remap_file_pages,
                              SYS_request_key,
                              SYS_ustat,
                              SYS_io_destroy,
                              SYS_io_getevents,
                              SYS_io_submit,
                              SYS_io_cancel,
                              SYS_io_pgetevents,
                              SYS_syslog,
                              SYS_bpf,
                              SYS_finit_module};
  char* page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  printf("pid %d\n", getpid());
  for (unsigned i = 0; i < sizeof calls / sizeof *calls; ++i) count(call_directly(calls[i]), ENOSYS);
  for (int call = 425; call < 600; ++call) {
    const int is_known = call == SYS_pidfd_open || call == SYS_close_range || call == SYS_faccessat2;
    if (!is_known) count(call_directly(call), ENOSYS);
  }
  for (int i = 0; i < 3; ++i) count(syscall(SYS_move_pages, 0, 1, &page, NULL, page, 0), ENOSYS);
  count(tee(-1, -1, 1, 0), ENOSYS);
  count(vmsplice(-1, NULL, 1, 0), ENOSYS);
  count(sched_rr_get_interval(0, (struct timespec*)page), ENOSYS);
  report("calls");

  for (int request = 54; request < 200; ++request) count(syscall(SYS_prctl, request, -1L, -1L, -1L, -1L), EINVAL);
  count(syscall(SYS_prctl, 0x41555856, page, 4096, 0, 0), EINVAL);  // PR_GET_AUXV
  for (int request = 0x1021; request < 0x1026; ++request) count(syscall(SYS_arch_prctl, request, page), EINVAL);
  for (int advice = 20; advice < 200; ++advice) count(madvise(page, 0, advice), EINVAL);
  for (int request = 1039; request < 1100; ++request) count(syscall(SYS_fcntl, -1, request, 0), EINVAL);
  count(syscall(SYS_fcntl, -1, 1025), EINVAL);               // F_GETLEASE
  count(syscall(SYS_shmctl, -1, 15, page), EINVAL);          // SHM_STAT_ANY
  count(syscall(SYS_futex, -1L, 13, 0, 0, 0, 0), ENOSYS);    // FUTEX_LOCK_PI2
  count(syscall(SYS_keyctl, 31, 0, 0, 0, 0), EOPNOTSUPP);    // KEYCTL_CAPABILITIES
  count(ioctl(-1, _IOWR(0x1b, 1, char[24]), page), ENOTTY);  // RDMA_VERBS_IOCTL
  count(ioctl(-1, _IOWR('f', 11, char[32]), page), ENOTTY);  // FS_IOC_FIEMAP
  struct ifreq adapter = {.ifr_name = "lo", .ifr_data = page};
  *(unsigned*)page = ETHTOOL_GET_TS_INFO;
  count(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCETHTOOL, &adapter), EOPNOTSUPP);
  report("requests");

  // Of these, rr knows some. With no file, those fail in the kernel.
  for (int request = 0; request < 64; ++request) syscall(SYS_fcntl, -1, request, page);
  for (int number = 0; number < 256; ++number) {
    const int requests[] = {_IO('T', number), _IOR('T', number, int), _IO(0x89, number), _IO(0x8b, number),
                            _IOR('f', number, long)};
    for (int i = 0; i < 5; ++i) ioctl(-1, (unsigned)requests[i], page + 2048);
  }

  // glibc does without the new call.
  int ends[2];
  const struct iovec piece = {page, 4};
  if (pipe(ends) != 0 || write(ends[1], "read", 4) != 4 || preadv2(ends[0], &piece, 1, -1, 0) != 4) return 1;
  printf("%.4s\n", page);
  return 0;
}
