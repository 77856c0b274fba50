#include "debugger/machines/hit_counter.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"

namespace mpirr::debugger {
namespace {

class KernelCounter : public HitCounter {
 public:
  explicit KernelCounter(Fd event) : event_(std::move(event)) {}

  uint64_t count() const override {
    uint64_t count = 0;
    if (::read(event_.get(), &count, sizeof count) != sizeof count) throw system_error("cannot read a perf event");
    return count;
  }

 private:
  Fd event_;
};

}  // namespace

std::unique_ptr<HitCounter> count_in_kernel(pid_t thread, Address address, uint64_t limit, int signal) {
  if (thread == 0) return nullptr;
  perf_event_attr attributes{};
  attributes.type = PERF_TYPE_BREAKPOINT;
  attributes.size = sizeof attributes;
  attributes.bp_type = HW_BREAKPOINT_X;
  attributes.bp_addr = address;
  attributes.bp_len = sizeof(long);
  attributes.sample_period = std::min<uint64_t>(limit, INT64_MAX / 2);
  attributes.exclude_kernel = 1;
  attributes.exclude_hv = 1;
  Fd event(static_cast<int>(syscall(SYS_perf_event_open, &attributes, thread, -1, -1, PERF_FLAG_FD_CLOEXEC)));
  const f_owner_ex owner{F_OWNER_TID, thread};
  const int fd = event.get();
  if (fcntl(fd, F_SETOWN_EX, &owner) != 0 || fcntl(fd, F_SETSIG, signal) != 0 || fcntl(fd, F_SETFL, O_ASYNC) != 0) {
    return nullptr;
  }
  return std::make_unique<KernelCounter>(std::move(event));
}

}  // namespace mpirr::debugger
