// The arguments that name a recording, its ranks and an engine, which mean the same in every subcommand.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/janitor.h"
#include "cli/command.h"
#include "recording/recording.h"

namespace mpirr::cli {

class RecordingOption {
 public:
  explicit RecordingOption(Options& options);
  // A pack stays unpacked for as long as this object lives.
  recording::Recording open();

 private:
  Options::Value path_;
  std::optional<TemporaryDirectory> unpacked_;
};

// Each declares an option, and returns the function that gives the user's choice, or the default, after parse().
std::function<recording::RecordedRank(const recording::Recording&)> rank_option(Options& options);
std::function<std::vector<int>(const recording::Recording&)> rank_list_option(Options& options);
std::function<std::optional<recording::Engine>()> engine_option(Options& options);

}  // namespace mpirr::cli
