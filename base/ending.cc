#include "base/ending.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

namespace mpirr {

Ending Ending::from_wait_status(int status) {
  return WIFSIGNALED(status) ? Ending{.signal = WTERMSIG(status)} : Ending{.exit_code = WEXITSTATUS(status)};
}

std::string Ending::describe() const { return signal != 0 ? signal_name(signal) : fmt::format("exit {}", exit_code); }

bool is_fault(int signal) { return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL; }

std::string signal_name(int signal) {
  // glibc has sigabbrev_np only from 2.32.
  constexpr std::array kNames = {"HUP",  "INT",    "QUIT", "ILL",   "TRAP", "ABRT", "BUS",  "FPE",
                                 "KILL", "USR1",   "SEGV", "USR2",  "PIPE", "ALRM", "TERM", "STKFLT",
                                 "CHLD", "CONT",   "STOP", "TSTP",  "TTIN", "TTOU", "URG",  "XCPU",
                                 "XFSZ", "VTALRM", "PROF", "WINCH", "POLL", "PWR",  "SYS"};
  static_assert(kNames.size() == SIGSYS);
  return signal >= 1 && signal <= SIGSYS ? fmt::format("SIG{}", kNames[signal - 1]) : fmt::format("signal {}", signal);
}

}  // namespace mpirr
