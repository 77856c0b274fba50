// Which rank of which job this process is, as its launcher has told it.
#pragma once

#include <functional>
#include <string>

#include "base/environment.h"

namespace mpirr::launcher {

struct Placement {
  std::string launcher = "none";  // As in recording::RankStart.
  std::string job_id;             // The same in all ranks of the job, and in no other job.
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // Among the ranks on this node, where the launcher says so.
  int local_size = 1;
};

// `ask_job_name` is empty if the launcher has given no PMI socket.
Placement find_placement(const Environment& environment, const std::function<std::string()>& ask_job_name);

}  // namespace mpirr::launcher
