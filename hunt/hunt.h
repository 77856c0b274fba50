// `mpirr hunt`: runs a job again and again, each time with other twists (format/chaos.h), until it fails.
#pragma once

#include <optional>
#include <string>

#include "hunt/trial.h"

namespace mpirr::hunt {

// In the hunt's directory, which is itself the recording of the failure.
inline constexpr std::string_view kPassingName = "passing";

struct HuntRequest {
  CommandPieces command;
  fs::path directory;
  uint64_t runs = 0;  // Of the search. Those that explain a find come on top.
  std::optional<Duration> time;
  std::optional<Duration> timeout;  // Of each run.
  uint64_t first_seed = 0;
};

struct HuntResult {
  bool has_find = false;
  std::string report;  // Whole lines.
  int signal = 0;      // That ended the hunt early.
};

// Tells its progress on standard error.
HuntResult hunt(const HuntRequest& request);

}  // namespace mpirr::hunt
