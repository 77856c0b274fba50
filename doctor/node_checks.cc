#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>

#include "base/ending.h"
#include "base/error.h"
#include "base/host.h"
#include "base/landlock.h"
#include "base/quantities.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "launcher/fabric.h"
#include "rr/recorder.h"

namespace mpirr::doctor {
namespace {

constexpr uint64_t kComfortableSpace = 1ULL << 30U;

// Asked with arguments that no kernel takes. A filter, as in a container, may answer EPERM.
bool lacks_system_call(long number) { return syscall(number, -1, -1, -1) < 0 && (errno == ENOSYS || errno == EPERM); }

// Linux 6.7 can note which pages are written without stopping the writer.
bool tracks_writes() {
  constexpr int kUserModeOnly = 1;
  constexpr uint64_t kAsynchronousProtection = 1 << 15;
  const Fd faults(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | kUserModeOnly)));
  uffdio_api api{.api = UFFD_API, .features = kAsynchronousProtection};
  return faults && ioctl(faults.get(), UFFDIO_API, &api) == 0;
}

Finding check_kernel() {
  constexpr long kPidfdGetfd = 438;
  std::vector<std::string> losses;
  if (landlock::version() < 2)
    losses.emplace_back("Landlock (5.19), so only the journal keeps a replay from writing files");
  if (lacks_system_call(kPidfdGetfd)) {
    losses.emplace_back("pidfd_getfd (5.6), so going backwards under calls is slow while the rank has a file open");
  }
  if (!tracks_writes()) losses.emplace_back("tracking of writes (6.7), so large shared windows are slow to record");
  const std::string kernel = fmt::format("Linux {} on {}", kernel_release(), cpu_model());
  if (losses.empty()) return {"kernel", Health::Good, kernel + ", with Landlock"};
  return {"kernel", Health::Limited, fmt::format("{}, without {}", kernel, join(losses, "; without ")),
          "where that matters, use a node with that version or a later one; Landlock must also be in its lsm= list"};
}

Finding check_ptrace() {
  const pid_t child = fork();
  if (child == 0) _exit(ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0 ? 0 : errno);
  int status = 0;
  waitpid(child, &status, 0);
  const Ending ending = Ending::from_wait_status(status);
  if (ending == Ending{}) return {"ptrace", Health::Good, "allowed"};
  return {
      "ptrace", Health::Fault,
      fmt::format("refused ({}), so neither rr nor gdb can run",
                  ending.signal != 0 ? ending.describe() : error_text(ending.exit_code)),
      "set kernel.yama.ptrace_scope to 1; in a container add --cap-add=SYS_PTRACE --security-opt seccomp=unconfined"};
}

Finding check_counters(const rr::Probe& probe) {
  if (probe.recorder && probe.recorder->counters) return {"counters", Health::Good, "rr can use them"};
  const std::string loss = "so a trace ends at a signal that interrupts computing";
  if (!probe.counter_problem.empty()) {
    return {
        "counters", Health::Limited, fmt::format("left unused, {}; rr said '{}'", loss, probe.counter_problem),
        "run 'rr record true' and do as it says, or name a newer rr in MPIRR_RR; MPIRR_RR_COUNTERS=1 ignores a mere "
        "warning"};
  }
  if (rr::has_hardware_counter()) {
    return {"counters", Health::Limited, "present, but rr does not use them, " + loss,
            "unset MPIRR_RR_COUNTERS, and see that rr can run"};
  }
  return {"counters", Health::Limited, "none, " + loss,
          "set kernel.perf_event_paranoid to 1, or give the virtual machine a PMU; or use --engine calls for such "
          "programs"};
}

Finding check_rr(const rr::Probe& probe) {
  if (!probe.recorder) return {"rr", Health::Fault, "cannot run, so only the call journal records", probe.problem};
  const rr::Program& program = probe.recorder->program;
  const std::string text = fmt::format("{} {} records and replays", program.path.string(), program.version);
  if (probe.recorder->buffered) return {"rr", Health::Good, text};
  return {"rr", Health::Limited, text + ", but without its system call buffer, which makes messages many times slower",
          "have kernel.perf_event_paranoid set to 2 or less, and perf_event_open allowed; or use --engine calls"};
}

// The journal needs a shared, writable mapping of a file, which not every network file system gives.
Finding check_disk(const fs::path& directory) {
  const std::string here = printable(directory.string());
  const std::string elsewhere = "record into another directory with -o";
  std::string name = directory / ".mpirr-doctor.XXXXXX";
  const Fd file(mkostemp(name.data(), O_CLOEXEC));
  if (!file) return {"disk", Health::Fault, system_error("cannot write in {}", here).what(), elsewhere};
  unlink(name.c_str());
  constexpr size_t kSize = 1 << 20;
  errno = posix_fallocate(file.get(), 0, kSize);
  void* mapping = errno != 0 ? MAP_FAILED : mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (mapping == MAP_FAILED)
    return {"disk", Health::Fault, system_error("cannot fill and map a file in {}", here).what(), elsewhere};
  munmap(mapping, kSize);
  const uint64_t available = fs::space(directory).available;
  const std::string text = fmt::format("{} has {} free", here, format_size(available));
  return available < kComfortableSpace ? Finding{"disk", Health::Limited, text, elsewhere}
                                       : Finding{"disk", Health::Good, text};
}

Finding check_fabric() {
  const auto fabric = launcher::ask_fabric(launcher::kFabricLibraryName, Environment::current());
  if (!fabric)
    return {"fabric", Health::Good, "no libfabric in the library path; an MPI that needs it may bring its own"};
  if (fabric->interfaces.empty()) {
    return {"fabric", Health::Fault,
            "libfabric offers neither tcp nor sockets, one of which rr needs under an MPI on OFI",
            "point FI_PROVIDER_PATH at its providers, bring an interface up, or use --engine calls"};
  }
  return {"fabric", Health::Good,
          fmt::format("libfabric offers {} on {}", fabric->provider, join(fabric->interfaces, ", "))};
}

}  // namespace

std::string_view health_name(Health health) {
  return health == Health::Good ? "ok" : health == Health::Limited ? "limited" : "fault";
}

std::vector<Finding> check_node(const fs::path& directory) {
  const rr::Probe probe = rr::probe(/*afresh=*/true);
  return {check_kernel(),  check_ptrace(),        check_counters(probe),
          check_rr(probe), check_disk(directory), check_fabric()};
}

}  // namespace mpirr::doctor
