// The rank's command while it runs, natively or under rr, with all the processes that it starts.
#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "base/process.h"
#include "launcher/plan.h"

namespace mpirr::launcher {

class RankProcess {
 public:
  // The caller must have no other children: it adopts the rank's orphans.
  RankProcess(const Plan& plan, Launch command);

  // The command's first process.
  pid_t pid() const { return pid_; }
  int exit_fd() const { return exit_.get(); }
  bool has_ended();

  // Call it often.
  void reap_orphans() const;

  // 0 without rr.
  pid_t rr_pid() const { return trace_.empty() ? 0 : child_->pid(); }

  // Never rr.
  std::vector<pid_t> processes() const;

  // To the first process's group, as a launcher sends it.
  void signal(int number) const;

  // rr is spared, and closes its trace.
  void kill_all(int number = SIGKILL) const;

  struct Outcome {
    Ending ending;
    std::chrono::microseconds cpu_time;
    bool left_processes = false;
  };

  // After has_ended(). The command's other processes get a moment to finish, as a `tee` needs, and are then killed.
  Outcome finish();

 private:
  std::optional<Process> child_;
  fs::path trace_;  // Empty without rr.
  pid_t pid_ = 0;
  Fd exit_;
};

}  // namespace mpirr::launcher
