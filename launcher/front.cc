#include "launcher/front.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace mpirr::launcher {

Ending run_front(pid_t keeper, int to_keeper, pid_t launcher) {
  const auto pass_on = [&](int number) { return write(to_keeper, &number, 1) == 1; };
  // The signal for a parent's death comes when its forking thread ends too, so the parent is polled.
  constexpr timespec kParentCheck{.tv_sec = 0, .tv_nsec = 250'000'000};
  sigset_t all;
  sigfillset(&all);
  while (launcher == 0 || getppid() == launcher) {
    const int number = sigtimedwait(&all, nullptr, &kParentCheck);
    if (int status = 0; waitpid(keeper, &status, WNOHANG) == keeper) return Ending::from_wait_status(status);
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
