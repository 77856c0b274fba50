// Why a `calls` replay has probably gone another way than the rank, and what would do better.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "recording/recording.h"

namespace mpirr::replay {

struct Clues {
  std::string_view finding;                  // What was expected and found.
  std::vector<std::string> rebuilt_modules;  // Since the recording.
  std::vector<int> signals;                  // From outside, which the replay did not get where the rank did.
  bool has_threads = false;
  bool keeps_addresses = false;
};

struct Advice {
  std::string reason;  // "rebuilt", "signal", "shared-window", "threads" or "addresses". Empty if there is no advice.
  std::string text;    // The reason in words, and the remedy.
};

Advice advise(const recording::RecordedRank& rank, const Clues& clues);

}  // namespace mpirr::replay
