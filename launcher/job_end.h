// Having the launcher end the whole job, without losing what the ranks have printed or recorded.
#pragma once

#include "pmi_proxy/launcher_link.h"

namespace mpirr::launcher {

void abort_job(pmi::LauncherLink& link, int status);

// Passes on the abort that the rank itself asked for.
void pass_on_abort(pmi::LauncherLink& link, const pmi::Message& abort);

// Up to 25.11, Slurm answers an abort with SIGKILL to every process of the step, rr included. This signals the step's
// ranks first, and gives their keepers the time to close.
void warn_slurm_step(bool is_signalled_already = false);

}  // namespace mpirr::launcher
