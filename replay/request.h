// What the user asked of one replay.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "recording/manifest.h"

namespace mpirr::replay {

struct ReplayRequest {
  std::optional<recording::Engine> engine;  // If named, it is used or refused.
  bool startup = false;
  std::optional<std::string> under;  // A tool and its arguments, as typed.
  std::optional<fs::path> executable;
  std::optional<fs::path> keep_files;
};

}  // namespace mpirr::replay
