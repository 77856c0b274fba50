// Runs one rank of a recorded job again, among live peers that do the same.
#pragma once

#include "rerun/request.h"

namespace mpirr::rerun {

int rerun(const RerunRequest& request);

}  // namespace mpirr::rerun
