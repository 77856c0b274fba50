// The arguments that name a recording, its ranks and an engine, which mean the same in every subcommand.
#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "pack/unpacked.h"
#include "recording/recording.h"

namespace mpirr::cli {

class RecordingOption {
 public:
  explicit RecordingOption(Options& options);
  // A pack stays unpacked for as long as this object lives.
  recording::Recording open();

 private:
  Options::Value path_;
  std::optional<pack::Unpacked> unpacked_;
};

class RankOption {
 public:
  explicit RankOption(Options& options);
  recording::RecordedRank open(const recording::Recording& recording) const;

 private:
  Options::Value rank_;
};

// The engine to replay with, if the user names one.
class EngineOption {
 public:
  explicit EngineOption(Options& options);
  std::optional<recording::Engine> choice() const;

 private:
  Options::Value engine_;
};

// -r LIST, by default every rank of the recording.
class RankListOption {
 public:
  explicit RankListOption(Options& options);
  std::vector<int> choose(const recording::Recording& recording) const;

 private:
  Options::Value ranks_;
};

}  // namespace mpirr::cli
