#include "cli/recording_options.h"

#include <algorithm>

#include "analysis/diagnosis.h"
#include "base/error.h"
#include "base/rank_list.h"

namespace mpirr::cli {
namespace {

int default_rank(const recording::Recording& recording) {
  std::vector<int> failed;
  bool all_succeeded = true;
  for (const int number : recording.ranks()) {
    const recording::RecordedRank rank = recording.rank(number);
    if (rank.failed_by_itself()) failed.push_back(number);
    all_succeeded = all_succeeded && rank.ending() == Ending{};
  }
  if (failed.size() == 1) return failed.front();
  if (failed.empty() && (all_succeeded || recording.ranks().size() == 1)) return recording.ranks().front();
  // Ranks may only have lost their peer, or have been killed for one that left early. Their journals tell.
  const analysis::Diagnosis diagnosis = analysis::diagnose(recording, recording.path());
  if (diagnosis.failure) return diagnosis.failure->rank;
  return failed.empty() ? recording.ranks().front() : failed.front();
}

}  // namespace

RecordingOption::RecordingOption(Options& options)
    : path_(options.value("DIR", "", "The recording, or a pack (default: the newest in this directory)")) {}

recording::Recording RecordingOption::open() {
  if (!path_) return recording::Recording(recording::Recording::newest_in("."));
  if (!fs::is_regular_file(quiet_status(*path_))) return recording::Recording(*path_);
  return {unpacked_.emplace(*path_).directory(), *path_};
}

RankOption::RankOption(Options& options)
    : rank_(options.value("-r,--rank", "RANK", "The rank (default: the one that failed first, else the lowest)")) {}

recording::RecordedRank RankOption::open(const recording::Recording& recording) const {
  if (rank_) return recording.rank(parse_rank(*rank_));
  try {
    return recording.rank(default_rank(recording));
  } catch (const Error& error) {
    if (recording.ranks().size() == 1) throw;
    throw Error("{}, or name another rank with -r", error.what());
  }
}

EngineOption::EngineOption(Options& options)
    : engine_(options.value("--engine", "rr|calls", "Default: rr for a rank that has a usable trace")) {}

std::optional<recording::Engine> EngineOption::choice() const {
  return engine_ ? std::optional(recording::parse_engine(*engine_)) : std::nullopt;
}

RankListOption::RankListOption(Options& options)
    : ranks_(options.value("-r,--ranks", "LIST", "The ranks, such as 0,2-5 (default: all)")) {}

std::vector<int> RankListOption::choose(const recording::Recording& recording) const {
  if (!ranks_) return recording.ranks();
  std::vector<int> chosen = parse_rank_list(*ranks_, recording.ranks().size() + 1);
  for (const int rank : chosen) {
    // Opening a missing rank throws the error that names the ones that are there.
    if (!std::ranges::binary_search(recording.ranks(), rank)) recording.rank(rank);
  }
  return chosen;
}

}  // namespace mpirr::cli
