// Sends and receives in ways that rr's system call buffer takes. In any other, each message would stop the rank.
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/interpose.h"

namespace {

// From glibc 2.41 a threaded process makes all its cancellable calls in one place, which rr 5.9 cannot patch.
const bool kLibcIsUnbuffered = strverscmp(gnu_get_libc_version(), "2.41") >= 0;

// A call that may block stays with libc, where a thread can be cancelled in it.
bool goes_by_number(int fd, int flags = 0) {
  if (!kLibcIsUnbuffered) return false;
  pthread_testcancel();
  return (flags & MSG_DONTWAIT) != 0 || (syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) != 0;
}

}  // namespace

MPIRR_INTERPOSE(ssize_t, send, (int fd, const void* bytes, size_t size, int flags)) {
  if (goes_by_number(fd, flags)) return syscall(SYS_sendto, fd, bytes, size, flags, nullptr, 0);
  return MPIRR_NEXT(send)(fd, bytes, size, flags);
}

MPIRR_INTERPOSE(ssize_t, recv, (int fd, void* bytes, size_t size, int flags)) {
  if (goes_by_number(fd, flags)) return syscall(SYS_recvfrom, fd, bytes, size, flags, nullptr, nullptr);
  return MPIRR_NEXT(recv)(fd, bytes, size, flags);
}

MPIRR_INTERPOSE(ssize_t, sendmsg, (int fd, const msghdr* message, int flags)) {
  return goes_by_number(fd, flags) ? syscall(SYS_sendmsg, fd, message, flags) : MPIRR_NEXT(sendmsg)(fd, message, flags);
}

MPIRR_INTERPOSE(ssize_t, recvmsg, (int fd, msghdr* message, int flags)) {
  return goes_by_number(fd, flags) ? syscall(SYS_recvmsg, fd, message, flags) : MPIRR_NEXT(recvmsg)(fd, message, flags);
}

MPIRR_INTERPOSE(ssize_t, writev, (int fd, const iovec* pieces, int count)) {
  return goes_by_number(fd) ? syscall(SYS_writev, fd, pieces, count) : MPIRR_NEXT(writev)(fd, pieces, count);
}

// Open MPI receives with readv, which rr 5.6 to 5.9 do not buffer.
MPIRR_INTERPOSE(ssize_t, readv, (int fd, const iovec* pieces, int count)) {
  const auto next = MPIRR_NEXT(readv);
  if (count <= 0) return next(fd, pieces, count);
  const int saved_errno = errno;
  msghdr message{.msg_iov = const_cast<iovec*>(pieces), .msg_iovlen = static_cast<size_t>(count)};
  const ssize_t size = recvmsg(fd, &message, 0);
  if (size >= 0 || errno != ENOTSOCK) return size;
  errno = saved_errno;
  return next(fd, pieces, count);
}
