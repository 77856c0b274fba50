// Preloaded into rr itself, so that an unmodified rr runs where it otherwise would not.
#include <elf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "base/interpose.h"
#include "rr/protocol.h"
#include "rr/shim/blocked_threads.h"
#include "rr/shim/cures.h"
#include "rr/shim/held_signals.h"
#include "rr/shim/preemption.h"
#include "rr/shim/program_threads.h"

namespace {

// A counter for a traced thread always reads zero. rr's tests of itself (pid 0) want a count of at least 500 from some
// events and no change from others, and a constant satisfies both.
int open_still_counter(pid_t pid) {
  const char* chosen = getenv(mpirr::rr::kCounterVariable);
  if (pid != 0) return open(chosen != nullptr ? chosen : "/dev/zero", O_RDONLY | O_CLOEXEC);
  std::array<int64_t, 16> readings{};
  readings.fill(1000);
  const int fd = memfd_create("counter", MFD_CLOEXEC);
  return fd >= 0 && pwrite(fd, readings.data(), sizeof readings, 0) > 0 ? fd : -1;
}

// Linux 6.13 split [vvar_vclock] off [vvar], and rr before 5.9 dies reading it. It leaves [vvar] alone.
void merge_vvar_lines(std::string& maps) {
  const size_t name = maps.find("[vvar_vclock]\n");
  const size_t line = name == std::string::npos ? name : maps.rfind('\n', name);
  if (line == std::string::npos) return;
  const size_t next_line = maps.find('\n', name);
  const size_t end_address = maps.find('-', line) + 1;
  const std::string end = maps.substr(end_address, maps.find(' ', end_address) - end_address);
  maps.erase(line, next_line - line);
  const size_t previous_end = maps.find('-', maps.rfind('\n', line - 1) + 1) + 1;
  maps.replace(previous_end, maps.find(' ', previous_end) - previous_end, end);
}

FILE* with_merged_vvar(std::string_view path, FILE* file) {
  if (file == nullptr || !path.starts_with("/proc/") || !path.ends_with("/maps")) return file;
  if (!applies(mpirr::rr::kCureSplitVvar)) return file;
  std::string maps;
  std::array<char, 16384> buffer{};
  while (const size_t size = fread(buffer.data(), 1, buffer.size(), file)) maps.append(buffer.data(), size);
  fclose(file);
  merge_vvar_lines(maps);
  FILE* merged = fmemopen(nullptr, maps.size() + 1, "w+");
  if (merged == nullptr) return nullptr;
  fwrite(maps.data(), 1, maps.size(), merged);
  rewind(merged);
  return merged;
}

bool is_installed_or_elf(const char* path) {
  std::array<char, 8> start{};
  if (readlink(path, start.data(), start.size()) > 0 && std::string_view(start.data(), 5) == "/usr/") return true;
  const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const bool is_elf = pread(fd, start.data(), SELFMAG, 0) == SELFMAG && memcmp(start.data(), ELFMAG, SELFMAG) == 0;
  close(fd);
  return is_elf;
}

}  // namespace

MPIRR_INTERPOSE(long, syscall, (long number, ...)) {
  std::array<long, 6> a{};
  va_list list;
  va_start(list, number);
  for (long& argument : a) argument = va_arg(list, long);
  va_end(list);
  if (number == SYS_perf_event_open && applies(mpirr::rr::kCureNoCounters) &&
      reinterpret_cast<const perf_event_attr*>(a[0])->type != PERF_TYPE_SOFTWARE) {
    return open_still_counter(static_cast<pid_t>(a[1]));
  }
  return MPIRR_NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

// A still counter is a plain file, which knows none of perf's requests.
MPIRR_INTERPOSE(int, ioctl, (int fd, unsigned long request, void* argument)) {
  const int result = MPIRR_LIBC(ioctl)(fd, request, argument);
  return result < 0 && errno == ENOTTY && _IOC_TYPE(request) == _IOC_TYPE(PERF_EVENT_IOC_ENABLE) ? 0 : result;
}

// rr copies a mapped file that it could write, which for root is every library: 25 MB and seconds for each rank.
// mpirr checks these files against their checksums before a replay, so a link will do.
MPIRR_INTERPOSE(int, access, (const char* path, int mode)) {
  if (mode != W_OK || geteuid() != 0 || !is_installed_or_elf(path)) return MPIRR_NEXT(access)(path, mode);
  errno = EACCES;
  return -1;
}

// When a watchpoint fires in `rep movs` or its kin, rr 5.6 replays up to one tick earlier, which never comes. It finds
// such an instruction by reading the rank's code byte by byte, so the opcode after the prefix is hidden.
MPIRR_INTERPOSE(ssize_t, pread64, (int fd, void* buffer, size_t size, off64_t offset)) {
  const auto next = MPIRR_NEXT(pread64);
  const ssize_t result = next(fd, buffer, size, offset);
  if (size != 1 || result != 1 || !applies(mpirr::rr::kCureDebugging)) return result;
  auto& opcode = *static_cast<uint8_t*>(buffer);
  std::array<uint8_t, 2> before{};
  if (opcode < 0xa4 || opcode > 0xaf || opcode / 2 == 0xa8 / 2 || next(fd, before.data(), 2, offset - 2) != 2) return 1;
  const bool has_size_prefix = before[1] == 0x48 || before[1] == 0x66;
  if (before[has_size_prefix ? 0 : 1] / 2 == 0xf2 / 2) opcode = 0x90;
  return 1;
}

// The debugger's count of an instruction ends with a SIGTRAP, since on its way to a fault rr would swallow its own
// signal. Told that a debug register has fired, rr finds no watchpoint for it, and just looks for the next request.
MPIRR_INTERPOSE(long, ptrace, (__ptrace_request request, pid_t thread, size_t address, void* data)) {
  const auto next = MPIRR_LIBC(ptrace);
  constexpr size_t kDebugStatus = offsetof(user, u_debugreg[6]);
  constexpr long kLastRegisterFired = 8;
  note_ptrace_request(request, thread);
  if (request == PTRACE_CONT && data == nullptr) prepare_resumption(thread);
  const long result = next(request, thread, address, data);
  if (request == PTRACE_GETSIGINFO && result == 0) {
    restore_held_signal(*static_cast<siginfo_t*>(data));
    restore_blocking_signal(*static_cast<siginfo_t*>(data));
  }
  if (request == PTRACE_GETREGS && result == 0) {
    note_registers(thread, *static_cast<user_regs_struct*>(data));
    note_thread_registers(thread, *static_cast<user_regs_struct*>(data));
  }
  if (request != PTRACE_PEEKUSER || address != kDebugStatus || !applies(mpirr::rr::kCureDebugging)) return result;
  siginfo_t info{};
  next(PTRACE_GETSIGINFO, thread, nullptr, &info);
  return info.si_signo == SIGTRAP && info.si_code == SI_SIGIO ? result | kLastRegisterFired : result;
}

// rr 5.6 to 5.9 die if they cannot lock their trace, as on Lustre with `noflock` or NFS without a lock daemon. The lock
// only tells rr's other commands that the trace is being written, and no other recorder has this directory.
MPIRR_INTERPOSE(int, flock, (int fd, int operation)) {
  const int result = MPIRR_NEXT(flock)(fd, operation);
  return result < 0 && (errno == ENOSYS || errno == ENOLCK || errno == EOPNOTSUPP) ? 0 : result;
}

// On a terminal, rr adds a line to the rank's output, and if it fails it waits for a debugger instead of ending.
MPIRR_INTERPOSE(int, isatty, (int /*fd*/)) { return 0; }

MPIRR_INTERPOSE(FILE*, fopen, (const char* path, const char* mode)) {
  return with_merged_vvar(path, MPIRR_NEXT(fopen)(path, mode));
}
MPIRR_ALIAS(fopen64, fopen);
