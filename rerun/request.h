// What the user asked of `mpirr rerun`.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "recording/manifest.h"

namespace mpirr::rerun {

struct RerunRequest {
  [[nodiscard]] bool chooses(int rank) const { return !ranks || std::ranges::binary_search(*ranks, rank); }
  [[nodiscard]] bool uses_rr() const { return engine == recording::Engine::Rr; }

  fs::path recording;                     // A job's directory, or a pack.
  std::optional<std::vector<int>> ranks;  // Sorted. Those that `output` has in full, and that `under` wraps.
  std::optional<fs::path> output;
  recording::Engine engine = recording::Engine::Calls;
  std::optional<std::string> under;
  std::optional<fs::path> executable;
  std::optional<fs::path> keep_files;
  bool holds = false;  // A job that was killed waits at its recorded end.
  // Returns the recording that it has unpacked into the directory.
  std::function<fs::path(const fs::path& pack, const fs::path& directory)> unpack;
};

}  // namespace mpirr::rerun
