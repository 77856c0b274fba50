#include "replay/replay.h"

#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

class Replay : public Command {
 public:
  void declare(Options& options) override {
    recording_.declare(options);
    rank_.declare(options);
    engine_.declare(options);
    options.flag("--startup", request_.startup, "Run the real MPI_Init against the recorded PMI exchange");
    options.value("--under", "'TOOL ARGS'", request_.under, "Run the rank under valgrind, heaptrack, perf or the like");
    options.value("--exe", "PATH", executable_, "Run this rebuilt program in place of the recorded one");
    options.value("--keep-files", "DIR", keep_files_, "Keep the files that the rank writes");
  }

  int run() override {
    request_.engine = engine_.choice();
    if (executable_) request_.executable = *executable_;
    if (keep_files_) request_.keep_files = *keep_files_;
    return replay::replay_rank(rank_.open(recording_.open()), request_);
  }

 private:
  RecordingOption recording_;
  RankOption rank_;
  EngineOption engine_;
  replay::ReplayRequest request_;
  std::optional<std::string> executable_, keep_files_;
};

const Registration<Replay> kReplay({2, "replay", "Run one recorded rank again, alone",
                                    "  mpirr replay rec -r 1\n"
                                    "  mpirr replay rec -r 1 --under 'valgrind --leak-check=full'\n"
                                    "  mpirr replay rec -r 1 --exe ./app-with-prints"});

}  // namespace
}  // namespace mpirr::cli
