// One parser under libFuzzer. All are in one program, so that the sources are compiled once.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace mpirr::fuzz {

struct Target {
  std::string_view name;
  std::vector<std::string> (*seeds)();
  // May throw Error, which is how a parser refuses. Anything else is a finding.
  void (*run)(std::string_view input);
};

std::vector<Target>& targets();

struct Registration {
  explicit Registration(const Target& target) noexcept { targets().push_back(target); }
};

const fs::path& scratch_directory();

std::string file_bytes(const fs::path& path);

// Aborts unless it holds.
void require(bool holds, const char* claim);

}  // namespace mpirr::fuzz
