#include "launcher/front.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/procfs.h"

namespace mpirr::launcher {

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

}  // namespace mpirr::launcher
