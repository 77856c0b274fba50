#include "cli/recording_options.h"

#include <algorithm>

#include "analysis/diagnosis.h"
#include "base/error.h"
#include "base/rank_list.h"
#include "pack/unpacked.h"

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

// Who has recorded only some ranks in full wants to see one of those.
int default_rank_to_replay(const recording::Recording& recording) {
  const int first_choice = default_rank(recording);
  if (may_have_data(recording, first_choice)) return first_choice;
  std::vector<int> full;
  std::ranges::copy_if(recording.ranks(), std::back_inserter(full),
                       [&](int rank) { return may_have_data(recording, rank); });
  if (full.empty()) return first_choice;
  const auto failed = std::ranges::find_if(full, [&](int rank) { return recording.rank(rank).failed_by_itself(); });
  const int choice = failed != full.end() ? *failed : full.front();
  if (recording.rank(first_choice).failed_by_itself())
    say("taking rank {}, since rank {}, which failed first, has no data", choice, first_choice);
  return choice;
}

recording::RecordedRank open_default_rank(const recording::Recording& recording, RankUse use) {
  try {
    return recording.rank(use == RankUse::kRead ? default_rank(recording) : default_rank_to_replay(recording));
  } catch (const Error& error) {
    if (recording.ranks().size() == 1) throw;
    throw Error("{}, or name another rank with -r", error.what());
  }
}

std::vector<int> recorded_ranks_in(const recording::Recording& recording, const std::string& list) {
  std::vector<int> chosen = parse_rank_list(list, recording.ranks().size() + 1);
  for (const int rank : chosen) {
    // Opening a missing rank throws the error that names the ones that are there.
    if (!std::ranges::binary_search(recording.ranks(), rank)) recording.rank(rank);
  }
  return chosen;
}

}  // namespace

bool may_have_data(const recording::Recording& recording, int rank) try {
  return recording.rank(rank).start.engine != recording::Engine::Order;
} catch (const Error&) {
  return true;
}

RecordingOption::RecordingOption(Options& options, const char* name, const char* help)
    : path_(options.value(name, "", help)) {}

recording::Recording RecordingOption::open() {
  if (!path_) return recording::Recording(recording::Recording::newest_in("."));
  if (!fs::is_regular_file(quiet_status(*path_))) return recording::Recording(*path_);
  return {pack::unpack(*path_, unpacked_.emplace().path()), *path_};
}

std::function<recording::RecordedRank(const recording::Recording&)> rank_option(Options& options, RankUse use) {
  const auto& rank = options.value("-r,--rank", "RANK",
                                   use == RankUse::kRead
                                       ? "The rank (default: the one that failed first, else the lowest)"
                                       : "The rank (default: of those with data, the first to fail, else the lowest)");
  return [&rank, use](const recording::Recording& recording) {
    if (rank) return recording.rank(parse_rank(*rank));
    return open_default_rank(recording, use);
  };
}

std::function<std::vector<int>(const recording::Recording&)> rank_list_option(Options& options) {
  const auto& ranks = options.value("-r,--ranks", "LIST", "The ranks, such as 0,2-5 (default: all)");
  return [&ranks](const recording::Recording& recording) {
    if (!ranks) return recording.ranks();
    return recorded_ranks_in(recording, *ranks);
  };
}

std::function<std::vector<int>(const recording::Recording&)> rank_or_list_option(Options& options) {
  const auto& ranks = options.value("-r,--rank,--ranks", "LIST",
                                    "The ranks, such as 0,2-5 (default: the one that failed first, else the lowest)");
  return [&ranks](const recording::Recording& recording) {
    return ranks ? recorded_ranks_in(recording, *ranks)
                 : std::vector{open_default_rank(recording, RankUse::kRead).start.rank};
  };
}

std::function<std::optional<recording::Engine>()> engine_option(Options& options) {
  const auto& engine = options.value("--engine", "rr|calls", "Default: rr for a rank that has a usable trace");
  return [&engine] {
    if (engine == "order") {
      throw Error(
          "the order engine replays no rank alone; leave out --engine, or run the whole job again with mpirr rerun");
    }
    if (engine && engine != "rr" && engine != "calls")
      throw Error("there is no engine '{}'; choose rr or calls", *engine);
    return engine ? std::optional(recording::parse_engine(*engine)) : std::nullopt;
  };
}

}  // namespace mpirr::cli
