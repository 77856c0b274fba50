// Cures for libraries that misbehave over sockets, or when only one thread runs at a time.
#include <aio.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>

#include "base/interpose.h"
#include "rr/unknown_calls.h"

// MPICH 4.0.2 over UCX's TCP hangs in MPI_Finalize when a rank comes late: that rank flushes its connections here,
// while its peers already wait in the PMI barrier and answer no more. Null means "done". The journal's barrier before
// MPI_Finalize has seen to the messages in flight, and UCX closes the connection with its worker.
MPIRR_INTERPOSE(void*, ucp_disconnect_nb, (void* /*endpoint*/)) { return nullptr; }

// ROMIO waits for glibc's I/O thread by asking this in a loop, with no system call at which rr could run that thread.
MPIRR_INTERPOSE(int, aio_error, (const aiocb* request)) {
  const int state = MPIRR_NEXT(aio_error)(request);
  if (state == EINPROGRESS) syscall(SYS_sched_yield);
  return state;
}
MPIRR_ALIAS(aio_error64, aio_error);

// The stub's filter would refuse these too. But without counters, rr takes a call that follows ENOSYS with the same
// registers for one that it has replayed already, as in a loop that asks move_pages about each page.
MPIRR_INTERPOSE(long, syscall, (long number, ...)) {
  std::array<long, 6> a{};
  va_list list;
  va_start(list, number);
  for (long& argument : a) argument = va_arg(list, long);
  va_end(list);
  if (!mpirr::rr::is_unknown_call(number)) return MPIRR_NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
  errno = ENOSYS;
  return -1;
}

// rr switches threads only at system calls, so a plain spin would keep the lock's holder from ever running.
MPIRR_INTERPOSE(int, pthread_spin_lock, (pthread_spinlock_t * lock)) {
  while (pthread_spin_trylock(lock) != 0) syscall(SYS_sched_yield);
  return 0;
}
