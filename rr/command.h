// rr's command lines.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "rr/recorder.h"

namespace mpirr::rr {

// Of each thread's system call buffer, instead of 1 MiB. A receive that might not fit in what is left stops the rank,
// and rr (5.6 to 5.9) then copies its data three times through /proc/PID/mem.
inline constexpr size_t kBufferSize = 4 << 20;

// Both commands have it, since rr's standard error is the rank's.
inline constexpr const char* kQuietFlag = "--suppress-environment-warnings";

struct RecordOptions {
  fs::path trace;          // Must not exist.
  int pid_fd;              // The command's first process writes its pid there and closes it, just before it starts.
  std::optional<int> cpu;  // Else rr takes one that no other rr of this user has, from those allowed.
  std::vector<std::string> flags;  // More for `rr record`.
  std::string leading_library;     // To preload ahead of rr's own, which defines sched_yield and others.
};

// Wraps `command`, which gets a process group of its own. rr ends as its first process did, once all have ended.
Launch record_command(const Recorder& recorder, Launch command, const RecordOptions& options);

// `counters` says how the trace was recorded. `flags` are for `rr replay`.
Launch replay_command(const Program& rr, const fs::path& trace, bool counters, const std::vector<std::string>& flags);

}  // namespace mpirr::rr
