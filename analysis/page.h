#pragma once

// `mpirr why --html`: one page that needs no network and runs no script. Its size does not grow with the job.

#include "analysis/diagnosis.h"
#include "analysis/markup.h"

namespace mpirr::analysis {

void write_page(const recording::Recording& recording, const Diagnosis& diagnosis, const fs::path& path);

// A row of the picture of the last calls.
struct Lane {
  int rank = 0;
  size_t like = 0;  // How many other ranks it stands for.
  bool is_culprit = false;
};
// An SVG element (page_lanes.cc).
Markup draw_last_calls(const recording::Recording& recording, const Diagnosis& diagnosis,
                       const std::vector<Lane>& lanes);

}  // namespace mpirr::analysis
