// How a supervisor has a running rank save the stack of each of its threads:
//
//   const StackRequest request(processes, rank_directory);
//   while (!request.is_done() && time is left) wait a little;
//
// A thread that has saved its stack stays in the signal handler, so that its unfinished MPI call stays unfinished.
// Only kGentleKillSignal or SIGKILL ends the rank after that.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/procfs.h"
#include "base/text.h"
#include "format/stacks_format.h"

namespace mpirr::journal {

// Real-time signals: libraries take theirs from SIGRTMIN up, and valgrind takes SIGRTMAX. The first two are for
// journal/signals/deferral.cc, and rr/protocol.h has the next after these.
inline constexpr int kCarrierSignal = 59;
inline constexpr int kNudgeSignal = 60;
inline constexpr int kSaveStackSignal = 61;

// rr 5.6 aborts if SIGKILL takes a process while it is working on it, as it often is during start-up. It delivers any
// other signal at a safe moment, and this one is fatal and has no other use.
inline constexpr int kGentleKillSignal = 62;

class StackRequest {
 public:
  // `processes` are the program and its descendants, but not rr. Those without the journal library are left alone.
  StackRequest(const std::vector<pid_t>& processes, const fs::path& rank_directory)
      : file_(rank_directory / format::kStacksName) {
    for (const pid_t process : processes) {
      if (has_signal(process, "SigCgt") != true) continue;
      // Each thread gets a signal of its own. Without counters rr never takes the processor from a thread that
      // spins, so a signal to the process might wait for ever in another thread.
      for (const pid_t thread : threads_of(process)) {
        if (syscall(SYS_tgkill, process, thread, kSaveStackSignal) == 0) threads_.push_back(thread);
      }
    }
  }

  // Whether every thread has saved its stack, has ended, or blocks the signal. This may never happen, as when the
  // disk is full or the program has taken the signal for itself, so wait only for a few seconds.
  [[nodiscard]] bool is_done() const {
    const std::string saved = read_system_file(file_).value_or("");
    return std::ranges::all_of(threads_, [&](pid_t thread) {
      if (contains(saved, fmt::format("\n{} {}\n", format::kStackEndWord, thread))) return true;
      // A thread in the handler blocks the signal too, but no longer has it pending. It may enter the handler between
      // the two looks, so their order matters.
      const std::optional<bool> blocked = has_signal(thread, "SigBlk");
      return !blocked || (*blocked && has_signal(thread, "SigPnd") != false);
    });
  }

 private:
  // Looks the signal up in one of the masks in a task's status. Nothing if the task is gone.
  static std::optional<bool> has_signal(pid_t task, std::string_view label) {
    const auto mask = parse_integer<uint64_t>(labelled_value(fmt::format("/proc/{}/status", task), label), 16);
    if (!mask || process_state(task).value_or(ProcessState{'Z'}).state == 'Z') return std::nullopt;
    return (*mask >> (kSaveStackSignal - 1) & 1) != 0;
  }

  fs::path file_;
  std::vector<pid_t> threads_;
};

}  // namespace mpirr::journal
