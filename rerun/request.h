// What the user asked of `mpirr rerun`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "recording/manifest.h"

namespace mpirr::rerun {

struct RerunRequest {
  std::optional<fs::path> recording;
};

}  // namespace mpirr::rerun
