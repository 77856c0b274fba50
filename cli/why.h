// The report of `mpirr why`, which `mpirr hunt` prints too.
#pragma once

#include <string>

#include "analysis/diagnosis.h"

namespace mpirr::cli {

std::string why_text(const recording::Recording& recording, analysis::Diagnosis diagnosis);

}  // namespace mpirr::cli
