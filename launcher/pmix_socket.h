// Slurm's PMIx plugin (22.05 to 25.11) sends SIGKILL to every process of a step, rr included, as soon as a rank aborts
// or its socket closes. So the keeper makes that socket, the rank connects it (preload/pmix.cc), and it stays open
// until all ranks have had the time to close their traces.
#pragma once

#include "base/process.h"
#include "launcher/plan.h"

namespace mpirr::launcher {

class PmixSocket {
 public:
  // Does nothing unless the job needs it.
  PmixSocket(const Plan& plan, Launch& command);

  // Once the rank has ended: whether it has connected and not finalised, so that closing this will end the step.
  [[nodiscard]] bool ends_step() const;

 private:
  Fd socket_;
};

}  // namespace mpirr::launcher
