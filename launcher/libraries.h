// The shared libraries that a program will load at its start, as the dynamic loader finds them.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace mpirr::launcher {

class LinkedLibraries {
 public:
  // None for a script or a static program.
  explicit LinkedLibraries(const fs::path& program);

  // The first whose file name starts so.
  std::optional<fs::path> find(std::string_view prefix) const;

  const std::vector<fs::path>& paths() const { return paths_; }

 private:
  std::vector<fs::path> paths_;
};

}  // namespace mpirr::launcher
