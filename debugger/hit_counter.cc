#include "debugger/hit_counter.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace mpirr::debugger {

HitCounter::HitCounter(pid_t thread, Address address, uint64_t limit, int signal) {
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_BREAKPOINT;
  attributes.size = sizeof attributes;
  attributes.bp_type = HW_BREAKPOINT_X;
  attributes.bp_addr = address;
  attributes.bp_len = sizeof(long);
  attributes.sample_period = std::min<uint64_t>(limit, INT64_MAX / 2);
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  event_ = Fd(static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  const f_owner_ex owner{F_OWNER_TID, thread};
  const int fd = event_.get();
  if (fcntl(fd, F_SETOWN_EX, &owner) != 0 || fcntl(fd, F_SETSIG, signal) != 0 || fcntl(fd, F_SETFL, O_ASYNC) != 0) {
    event_.close();
  }
}

uint64_t HitCounter::count() const {
  uint64_t count = 0;
  if (::read(event_.get(), &count, sizeof count) != sizeof count) throw system_error("cannot read a perf event");
  return count;
}

}  // namespace mpirr::debugger
