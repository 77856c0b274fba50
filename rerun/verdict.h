// What the user is told of a rerun as a whole, and how the job ends.
#pragma once

#include <string>
#include <vector>

#include "rerun/board.h"
#include "rerun/request.h"

namespace mpirr::rerun {

struct Verdict {
  std::vector<std::string> lines;  // Just one if the rerun failed.
  // As in Order.
  int status = 0;
  bool is_imposed = false;
  int ender = Order::kNobody;
};

// `trouble` is what ended the rerun, if that was no one rank's doing.
Verdict judge_job(const RerunRequest& request, const std::vector<Note>& notes, const std::string& trouble);

// For a job that waits at its recorded end.
std::vector<std::string> describe_hold(const RerunRequest& request, const std::vector<Note>& notes);

}  // namespace mpirr::rerun
