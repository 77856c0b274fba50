#pragma once

// What `why`, `check` and `diff` share in showing their findings.

#include "analysis/findings.h"
#include "cli/json_output.h"
#include "recording/recording.h"

namespace mpirr::cli {

Json finding_json(const analysis::Finding& finding);
Json findings_json(const std::vector<analysis::Finding>& findings);

// Findings come with a `debug` command. Where that needs a rerun first, or cannot work, this puts another in its place.
void fit_commands(const recording::Recording& recording, std::span<analysis::Finding> findings);

}  // namespace mpirr::cli
