// The arguments that name a recording and one of its ranks, which mean the same in every subcommand.
#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "pack/unpacked.h"
#include "recording/recording.h"

namespace mpirr::cli {

class RecordingOption {
 public:
  void declare(Options& options);
  // A pack stays unpacked for as long as this object lives.
  recording::Recording open();

 private:
  std::optional<std::string> path_;
  std::optional<pack::Unpacked> unpacked_;
};

class RankOption {
 public:
  void declare(Options& options);
  recording::RecordedRank open(const recording::Recording& recording) const;

 private:
  std::optional<std::string> rank_;
};

// -r LIST, by default every rank of the recording.
class RankListOption {
 public:
  void declare(Options& options);
  std::vector<int> choose(const recording::Recording& recording) const;

 private:
  std::optional<std::string> ranks_;
};

}  // namespace mpirr::cli
