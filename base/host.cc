#include "base/host.h"

#include <sched.h>
#include <sys/utsname.h>

#include "base/procfs.h"

namespace mpirr {

std::string host_name() {
  utsname system{};
  uname(&system);
  return system.nodename;
}

std::string kernel_release() {
  utsname system{};
  uname(&system);
  return system.release;
}

std::string cpu_model() { return labelled_value("/proc/cpuinfo", "model name"); }

std::vector<int> allowed_cpus() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace mpirr
