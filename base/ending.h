// How a process ended, and signals.
#pragma once

#include <csignal>
#include <string>

namespace mpirr {

struct Ending {
  int exit_code = 0;  // Meaningful only if `signal` is 0.
  int signal = 0;

  static Ending from_wait_status(int status);

  // As a shell reports it: 128 + the signal, or the exit code.
  int status() const { return signal != 0 ? 128 + signal : exit_code; }

  // "exit 3" or "SIGSEGV".
  std::string describe() const;

  bool operator==(const Ending&) const = default;
};

// Whether a process brings the signal about by its own instruction, and so never because a peer was killed.
bool is_fault(int signal);

// "SIGSEGV", or "signal 40" for one that has no name.
std::string signal_name(int signal);

inline sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

}  // namespace mpirr
