#include "rr/shim/program_threads.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include <array>
#include <ext/stdio_filebuf.h>
#include <map>
#include <sstream>
#include <string>

#include "base/text.h"
#include "rr/protocol.h"

namespace {

constexpr std::array kThreadRuntimes = {"libgomp", "libomp", "libiomp", "libtbb"};
constexpr std::array kOtherLibraries = {"ld-",         "libc.",      "libc-",   "libm.",    "libm-",     "libmvec",
                                        "libdl",       "libpthread", "librt",   "libgcc_s", "libstdc++", "libc++",
                                        "libgfortran", "librr",      "rr_page", "libmpi",   "libopen-",  "libpmi",
                                        "libuc",       "libfabric",  "mca_",    "libmca_",  "libevent",  "libhwloc",
                                        "libpython",   "python",     "libasan", "libtsan"};

struct CodeRange {
  uint64_t begin;
  Code code;
};

std::map<pid_t, pid_t> program_threads;
std::map<pid_t, std::map<uint64_t, CodeRange>> code_of_processes;  // By their ends.

void read_code(pid_t process, std::map<uint64_t, CodeRange>& ranges) {
  ranges.clear();
  // Not an ifstream, which would go through the fopen of shim.cc.
  const int file = open(("/proc/" + std::to_string(process) + "/maps").c_str(), O_RDONLY | O_CLOEXEC);
  __gnu_cxx::stdio_filebuf<char> buffer(file, std::ios::in);
  std::istream maps(&buffer);
  for (std::string line; std::getline(maps, line);) {
    uint64_t begin = 0;
    uint64_t end = 0;
    char dash = 0;
    std::string access;
    std::istringstream(line) >> std::hex >> begin >> dash >> end >> access;
    if (!mpirr::contains(access, "x")) continue;
    const std::string_view name = mpirr::file_name(line);
    const bool is_other = !mpirr::contains(line, "/") || mpirr::starts_with_any(name, kOtherLibraries);
    ranges[end] = {begin, mpirr::starts_with_any(name, kThreadRuntimes) ? Code::kThreadRuntime
                          : is_other                                    ? Code::kOther
                                                                        : Code::kProgram};
  }
}

}  // namespace

void note_thread_registers(pid_t thread, const user_regs_struct& registers) {
  if (registers.orig_rax == mpirr::rr::kThreadGreeting && registers.rsi == mpirr::rr::kThreadGreetingMark) {
    program_threads[thread] = static_cast<pid_t>(registers.rdx);
  } else if (registers.orig_rax == SYS_exit || registers.orig_rax == SYS_execve || registers.orig_rax == SYS_execveat) {
    program_threads.erase(thread);
  }
}

pid_t process_of_program_thread(pid_t thread) {
  const auto found = program_threads.find(thread);
  return found != program_threads.end() ? found->second : 0;
}

Code code_at(pid_t process, uint64_t address) {
  std::map<uint64_t, CodeRange>& ranges = code_of_processes[process];
  for (const bool is_fresh : {false, true}) {
    if (is_fresh) read_code(process, ranges);
    const auto found = ranges.upper_bound(address);
    if (found != ranges.end() && found->second.begin <= address) return found->second.code;
  }
  return Code::kNone;
}
