#include "launcher/rank_process.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/host.h"
#include "base/installation.h"
#include "base/procfs.h"
#include "base/text.h"
#include "format/layout.h"
#include "journal/stacks/control.h"
#include "launcher/preload/control.h"
#include "rr/command.h"
#include "rr/events.h"
#include "rr/header.h"

namespace mpirr::launcher {
namespace {

using namespace std::chrono_literals;

constexpr auto kStragglerGrace = 2s;

// rr shares out the cores itself while there are enough, and beyond that picks at random.
std::optional<int> cpu_in_a_crowd(const Placement& placement) {
  const std::vector<int> cpus = allowed_cpus();
  if (std::cmp_less_equal(placement.local_size, cpus.size())) return std::nullopt;
  return cpus[placement.local_rank % cpus.size()];
}

}  // namespace

RankProcess::RankProcess(const Plan& plan, Launch command) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (plan.recorder) {
    Channel pid = make_pipe();
    trace_ = plan.rank_directory / format::kTraceName;
    const rr::RecordOptions options{trace_, pid.write_end.get(), cpu_in_a_crowd(plan.placement), plan.recorder_flags,
                                    preloadable_part(kIsolationLibraryName)};
    child_.emplace(rr::record_command(*plan.recorder, std::move(command), options));
    pid.write_end.close();
    std::array<char, 16> digits{};
    pid_ = parse_integer<pid_t>(read_some(pid.read_end.get(), digits)).value_or(0);
    if (pid_ <= 0) {
      throw Error("rr ended with {} before the program started; see 'mpirr doctor', or record with --engine calls",
                  child_->wait().describe());
    }
  } else {
    command.own_process_group = true;
    pid_ = child_.emplace(command).pid();
  }
  exit_ = watch_exit(pid_);
}

bool RankProcess::has_ended() { return (exit_ && wait_readable(exit_.get(), 0ms)) || child_->wait_for(0ms); }

void RankProcess::reap_orphans() const {
  for (siginfo_t ended{}; waitid(P_ALL, 0, &ended, WEXITED | WNOHANG | WNOWAIT) == 0; ended = {}) {
    if (ended.si_pid == 0 || ended.si_pid == child_->pid()) return;
    waitpid(ended.si_pid, nullptr, WNOHANG);
  }
}

std::vector<pid_t> RankProcess::processes() const {
  std::vector<pid_t> processes = descendants_of(getpid());
  std::erase_if(processes, [&](pid_t pid) {
    if (pid == rr_pid()) return true;
    // A process whose first thread has ended shows as a zombie while the others run.
    return process_state(pid).value_or(ProcessState{'Z'}).state == 'Z' &&
           parse_integer<int>(labelled_value(fmt::format("/proc/{}/status", pid), "Threads")).value_or(1) <= 1;
  });
  return processes;
}

void RankProcess::signal(int number) const {
  if (kill(-pid_, number) != 0) kill(pid_, number);
}

void RankProcess::kill_all(int number) const {
  for (const pid_t pid : processes()) kill(pid, number);
}

RankProcess::Outcome RankProcess::finish() {
  const auto deadline = std::chrono::steady_clock::now() + kStragglerGrace;
  bool left_processes = false;
  // Only a parent is told of an end, and these may be anyone's children.
  while (!processes().empty()) {
    left_processes = std::chrono::steady_clock::now() > deadline;
    if (left_processes) kill_all();
    std::this_thread::sleep_for(5ms);
  }
  Ending ending = child_->wait();
  if (!trace_.empty() && ending == Ending{.exit_code = 1} && rr::is_closed(trace_)) {
    if (const auto own = rr::ending_of(trace_, pid_); own && own->signal != 0) ending = *own;
  }
  if (ending.signal == journal::kGentleKillSignal) ending.signal = SIGKILL;
  return {ending, child_->cpu_time(), left_processes};
}

}  // namespace mpirr::launcher
