// Runs one rank of a recorded job again, among live peers that do the same. It has a front and a keeper, as when it is
// recorded. The keepers agree on when the job starts, when it ends and what the user is told; see board.h.
#pragma once

#include <functional>

#include "rerun/request.h"

namespace mpirr::rerun {

// Ends this process as the job is to end. Returns only a failure's status, which has been reported.
// `read_request` may throw, as it then does in all ranks, and one of them says why.
int rerun(const std::function<RerunRequest()>& read_request);

}  // namespace mpirr::rerun
