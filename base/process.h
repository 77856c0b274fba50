// Child processes with an owner: a failed exec is an Error in the parent, and no child outlives its Process.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/ending.h"
#include "base/environment.h"
#include "base/files.h"

namespace mpirr {

// The child finds the parent's descriptor `from` under the number `to`.
struct Redirect {
  int from;
  int to;
};

struct Launch {
  std::vector<std::string> arguments;
  fs::path program;  // If empty, arguments[0] is looked up in PATH.
  Environment environment = Environment::current();
  fs::path directory;  // If empty, the parent's.
  std::vector<Redirect> redirects;
  bool own_process_group = false;     // The destructor then kills the whole group.
  std::function<void()> before_exec;  // Runs in the child, and may throw.
};

class Process {
 public:
  // The child is killed if the thread that started it dies.
  explicit Process(const Launch& launch);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }

  // Does nothing once the child has been waited for, when its pid may be another's.
  void signal(int number) const;

  Ending wait();
  std::optional<Ending> wait_for(std::chrono::milliseconds limit);

  // User and system time of the child and of those that it waited for. Known once it has ended.
  std::chrono::microseconds cpu_time() const { return cpu_time_; }

 private:
  void reap(int options);

  pid_t pid_ = -1;
  bool own_process_group_;
  std::optional<Ending> ending_;
  std::chrono::microseconds cpu_time_{};
};

// Becomes the program, in this process. Returns only by throwing.
[[noreturn]] void execute(const Launch& launch);

// Becomes readable when the process ends. Empty before Linux 5.3, so a wait on it needs a time limit.
Fd watch_exit(pid_t pid);

// Ends this process as another has ended, without running destructors.
[[noreturn]] void end_as(const Ending& ending);

struct Captured {
  std::optional<Ending> ending;  // Nothing if it was killed at the time limit.
  std::string output;            // Standard output and error together.

  bool succeeded() const { return ending == Ending{}; }
};

// Runs a short command with no input.
Captured run_captured(Launch launch, std::chrono::milliseconds limit);

// The file that a shell would run for `name`.
std::optional<fs::path> find_program(std::string_view name);

// The same, with an Error that says why it cannot be run.
fs::path require_program(std::string_view name);

}  // namespace mpirr
