#include "launcher/record.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "journal/settings.h"
#include "launcher/front.h"
#include "launcher/job_end.h"
#include "launcher/keeper.h"
#include "launcher/plan.h"

namespace mpirr::launcher {
namespace {

// Both processes read their signals from a descriptor or not at all. The program gets the mask that is returned.
sigset_t block_all_signals() {
  sigset_t all;
  sigset_t original;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &original);
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, no child can be waited for.
  return original;
}

[[noreturn]] void run_rank(Plan plan, pmi::LauncherLink* link, pid_t parent) {
  // A socket that we have spoken on must be finalised, even if the program never does that.
  if (!plan.is_recorded() && !plan.isolated && (link == nullptr || !link->is_used())) {
    if (link != nullptr) plan.command.redirects.push_back({link->fd(), link->fd()});
    execute(plan.command);
  }
  plan.command.before_exec = [mask = block_all_signals(), keeps_addresses = plan.keeps_addresses()] {
    sigprocmask(SIG_SETMASK, &mask, nullptr);
    if (keeps_addresses) journal::turn_off_address_randomisation();
  };
  const pid_t launcher = plan.placement.launcher == "none" ? 0 : parent;
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Channel signals = make_pipe();
  const pid_t keeper = fork();
  if (keeper < 0) throw system_error("cannot start the rank's keeper");
  if (keeper > 0) {
    signals.read_end.close();
    end_as(run_front(keeper, signals.write_end.get(), launcher));
  }
  signals.write_end.close();
  end_as(run_keeper(plan, link, signals.read_end.get()));
}

}  // namespace

int record(const RecordRequest& request) {
  const pid_t parent = getppid();
  Environment environment = Environment::current();
  std::optional<pmi::LauncherLink> link = pmi::LauncherLink::open(environment);
  Placement placement;
  try {
    placement = find_placement(environment, link ? std::function([&] { return link->ask_job_name(); }) : nullptr);
    run_rank(make_plan(request, placement, environment, link.has_value()), link ? &*link : nullptr, parent);
  } catch (const std::exception& error) {
    say_line(error.what());
    // The fault may be this rank's alone, and then the others would wait for it for ever.
    if (link && placement.launcher == "hydra") abort_job(*link, kFailureStatus);
    return kFailureStatus;
  }
}

}  // namespace mpirr::launcher
