#include "launcher/record.h"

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

[[noreturn]] void run_rank(Plan plan, pmi::LauncherLink* link, pid_t parent) {
  // A socket that we have spoken on must be finalised, even if the program never does that.
  if (!plan.is_recorded() && !plan.isolated && (link == nullptr || !link->is_used())) {
    if (link != nullptr) plan.command.redirects.push_back({link->fd(), link->fd()});
    execute(plan.command);
  }
  start_keeper(plan.placement.launcher == "none" ? 0 : parent, [&](int from_front, const sigset_t& mask) {
    plan.command.before_exec = [mask, keeps_addresses = plan.keeps_addresses()] {
      sigprocmask(SIG_SETMASK, &mask, nullptr);
      if (keeps_addresses) journal::turn_off_address_randomisation();
    };
    return run_keeper(plan, link, from_front);
  });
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
