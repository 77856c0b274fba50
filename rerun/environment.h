// The environment that the loader and the MPI library of a rerun see. The program itself sees the recorded one.
#pragma once

#include <string>
#include <vector>

#include "base/environment.h"

namespace mpirr::rerun {

// Puts the live job's variables, of its launcher, its MPI library and its host, in place of the recorded job's.
void join_live_job(Environment& recorded, const Environment& live);

// The settings of the MPI library that may change what it buffers or how it sums, and are not the same in both:
// "UCX_TLS was tcp and is unset".
std::vector<std::string> changed_settings(const Environment& recorded, const Environment& now);

}  // namespace mpirr::rerun
