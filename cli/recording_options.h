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
  explicit RecordingOption(Options& options, const char* name = "DIR",
                           const char* help = "The recording, or a pack (default: the newest in this directory)");
  [[nodiscard]] bool is_given() const { return path_.has_value(); }
  // A pack stays unpacked for as long as this object lives.
  recording::Recording open();

 private:
  Options::Value path_;
  std::optional<TemporaryDirectory> unpacked_;
};

// False if the order engine recorded it. Damage is left for whoever opens the rank.
bool may_have_data(const recording::Recording& recording, int rank);

// Whether the default rank should be one with data, where only some have it.
enum class RankUse { kRead, kReplay };

// Each declares an option, and returns the function that gives the user's choice, or the default, after parse().
std::function<recording::RecordedRank(const recording::Recording&)> rank_option(Options& options, RankUse use);
std::function<std::vector<int>(const recording::Recording&)> rank_list_option(Options& options);
// As rank_option(), for a list.
std::function<std::vector<int>(const recording::Recording&)> rank_or_list_option(Options& options);
std::function<std::optional<recording::Engine>()> engine_option(Options& options);

}  // namespace mpirr::cli
