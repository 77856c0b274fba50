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

#include "base/files.h"
#include "base/text.h"
#include "format/stacks_format.h"

namespace mpirr::journal {

// A real-time signal: libraries take theirs from SIGRTMIN up, and valgrind takes SIGRTMAX.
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
      const fs::path directory = fs::path("/proc") / std::to_string(process);
      if (has_signal(directory, "\nSigCgt:\t") != true) continue;
      // Each thread gets a signal of its own. Without counters rr never takes the processor from a thread that
      // spins, so a signal to the process might wait for ever in another thread.
      std::error_code error;
      for (fs::directory_iterator task(directory / "task", error), end; !error && task != end; task.increment(error)) {
        const pid_t thread = parse_integer<pid_t>(task->path().filename().native()).value_or(0);
        if (syscall(SYS_tgkill, process, thread, kSaveStackSignal) == 0) threads_.push_back(task->path());
      }
    }
  }

  // Whether every thread has saved its stack, has ended, or blocks the signal. This may never happen, as when the
  // disk is full or the program has taken the signal for itself, so wait only for a few seconds.
  [[nodiscard]] bool is_done() const {
    const std::string saved = read_system_file(file_).value_or("");
    return std::ranges::all_of(threads_, [&](const fs::path& task) {
      const std::string thread = task.filename();
      if (contains(saved, '\n' + std::string(format::kStackEndWord) + ' ' + thread + '\n')) return true;
      // A thread in the handler blocks the signal too, but no longer has it pending. It may enter the handler between
      // the two looks, so their order matters.
      const std::optional<bool> blocked = has_signal(task, "\nSigBlk:\t");
      return !blocked || (*blocked && has_signal(task, "\nSigPnd:\t") != false);
    });
  }

 private:
  // Looks the signal up in one of the masks in a task's status. Nothing if the task is gone.
  static std::optional<bool> has_signal(const fs::path& task, std::string_view label) {
    constexpr size_t kMaskDigits = 16;
    const std::string status = read_system_file(task / "status").value_or("");
    const size_t place = status.find(label);
    if (place == std::string::npos || contains(status, "\nState:\tZ")) return std::nullopt;
    const auto mask = parse_integer<uint64_t>(status.substr(place + label.size(), kMaskDigits), 16);
    return (mask.value_or(0) >> (kSaveStackSignal - 1) & 1) != 0;
  }

  fs::path file_;
  std::vector<fs::path> threads_;
};

}  // namespace mpirr::journal
