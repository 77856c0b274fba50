// What works on this node, found by trying it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace mpirr::doctor {

enum class Health {
  Good,
  Limited,  // mpirr works, with less than it could.
  Fault,
};

std::string_view health_name(Health health);

struct Finding {
  std::string subject;  // "kernel", "ptrace", "counters", "rr", "disk", "fabric" or "mpi".
  Health health = Health::Good;
  std::string text;
  std::string remedy;  // Empty only if it is good.
};

// `directory` exists, and is where recordings are to go.
std::vector<Finding> check_node(const fs::path& directory);

// One for each MPI launcher in PATH: records two ranks with each engine that runs, and verifies them.
std::vector<Finding> check_mpis(const fs::path& directory);

}  // namespace mpirr::doctor
