#include "replay/replay.h"

#include "base/error.h"
#include "cli/recording_options.h"
#include "replay/edits.h"

namespace mpirr::cli {
namespace {

int run_replay(Options& options) {
  RecordingOption recording_option(options);
  const auto open_rank = rank_option(options, RankUse::kReplay);
  const auto named_engine = engine_option(options);
  const bool& startup = options.flag("--startup", "Run the real MPI_Init against the recorded PMI exchange");
  const auto& under =
      options.value("--under", "'TOOL ARGS'", "Run the rank under valgrind, heaptrack, perf or the like");
  const auto& executable =
      options.value("--exe", "PATH", "Run this rebuilt program or edited script in place of the recorded one");
  const auto& keep_files = options.value("--keep-files", "DIR", "Keep the files that the rank writes");
  options.parse();

  const replay::ReplayRequest request{named_engine(), startup, under, executable, keep_files};
  const recording::Recording recording = recording_option.open();
  const recording::RecordedRank rank = open_rank(recording);
  if (const auto edits = replay::describe_ignored_edits(recording, rank, request, "replay"); !edits.empty())
    say_line(edits);
  return replay::replay_rank(rank, request);
}

const Registration kReplay({run_replay, 2, "replay", "Run one recorded rank again, alone",
                            "  mpirr replay rec -r 1\n"
                            "  mpirr replay rec -r 1 --under 'valgrind --leak-check=full'\n"
                            "  mpirr replay rec -r 1 --exe ./app-with-prints\n"
                            "  mpirr replay rec -r 1 --exe edited.py"});

}  // namespace
}  // namespace mpirr::cli
