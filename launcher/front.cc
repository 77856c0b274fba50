#include "launcher/front.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/process.h"
#include "base/procfs.h"

namespace mpirr::launcher {
namespace {

// Both processes read their signals from a descriptor or not at all. Returns the mask that they had.
sigset_t block_all_signals() {
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &original);
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, no child can be waited for.
  return original;
}

Ending run_front(pid_t keeper, int to_keeper, pid_t launcher) {
  const auto pass_on = [&](int number) { return write(to_keeper, &number, 1) == 1; };
  // It also comes when only the thread that started us ends, so it merely prompts a look at the parent.
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  sigset_t all;
  sigfillset(&all);
  while (launcher == 0 || getppid() == launcher) {
    const int number = sigwaitinfo(&all, nullptr);
    if (int status = 0; waitpid(keeper, &status, WNOHANG) == keeper) {
      // If the keeper was killed, what it looked after is ours now.
      for (const pid_t orphan : descendants_of(getpid())) kill(orphan, SIGKILL);
      return Ending::from_wait_status(status);
    }
    if (number == SIGTSTP) {
      pass_on(SIGSTOP);
      raise(SIGSTOP);
      pass_on(SIGCONT);
    } else if (number > 0 && number != SIGCHLD && number != SIGCONT && number != SIGWINCH) {
      // Those three would do nothing in most ranks, but might end an rr trace's exact part.
      pass_on(number);
    }
  }
  return {.signal = SIGKILL};
}

}  // namespace

void start_keeper(pid_t launcher, const std::function<Ending(int from_front, const sigset_t& mask)>& keep) {
  const sigset_t mask = block_all_signals();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Channel signals = make_pipe();
  const pid_t keeper = fork();
  if (keeper < 0) throw system_error("cannot start the rank's keeper");
  if (keeper > 0) {
    signals.read_end.close();
    end_as(run_front(keeper, signals.write_end.get(), launcher));
  }
  signals.write_end.close();
  setsid();
  end_as(keep(signals.read_end.get(), mask));
}

}  // namespace mpirr::launcher
