// Cures for libraries that misbehave over sockets, or when only one thread runs at a time.
#include <aio.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

#include "launcher/preload/interpose.h"

// MPICH 4.0.2 over UCX's TCP hangs in MPI_Finalize when a rank comes late: that rank flushes its connections here,
// while its peers already wait in the PMI barrier and answer no more. Null means "done". The journal's barrier before
// MPI_Finalize has seen to the messages in flight, and UCX closes the connection with its worker.
ISOLATION_EXPORT void* ucp_disconnect_nb(void* /*endpoint*/) { return nullptr; }

// ROMIO waits for glibc's I/O thread by asking this in a loop, with no system call at which rr could run that thread.
ISOLATION_EXPORT int aio_error(const aiocb* request) {
  ISOLATION_NEXT(aio_error);
  const int state = next(request);
  if (state == EINPROGRESS) syscall(SYS_sched_yield);
  return state;
}

ISOLATION_EXPORT int aio_error64(const aiocb64* request) { return aio_error(reinterpret_cast<const aiocb*>(request)); }

// Open MPI receives with readv, which rr 5.6 does not buffer, so that each message would stop the rank.
ISOLATION_EXPORT ssize_t readv(int fd, const iovec* pieces, int count) {
  ISOLATION_NEXT(readv);
  if (count <= 0) return next(fd, pieces, count);
  const int saved_errno = errno;
  msghdr message{.msg_iov = const_cast<iovec*>(pieces), .msg_iovlen = static_cast<size_t>(count)};
  const ssize_t size = recvmsg(fd, &message, 0);
  if (size >= 0 || errno != ENOTSOCK) return size;
  errno = saved_errno;
  return next(fd, pieces, count);
}

// rr switches threads only at system calls, so a plain spin would keep the lock's holder from ever running.
ISOLATION_EXPORT int pthread_spin_lock(pthread_spinlock_t* lock) {
  while (pthread_spin_trylock(lock) != 0) syscall(SYS_sched_yield);
  return 0;
}
