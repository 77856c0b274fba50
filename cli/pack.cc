#include "pack/pack.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

class Pack : public Command {
 public:
  void declare(Options& options) override {
    recording_.declare(options);
    ranks_.declare(options);
    options.value("-o,--output", "FILE", output_, "The .tar.zst file to write");
    options.value("--engine", "rr|calls", engine_, "With calls, leave out the rr traces");
    options.flag("--keep-secrets", request_.keep_secrets, "Keep the environment variables that look like secrets");
  }

  int run() override {
    if (!output_ || output_->empty()) throw Error("name the file to write, as in: mpirr pack -o bug.tar.zst");
    request_.output = *output_;
    const recording::Recording recording = recording_.open();
    if (engine_) request_.with_traces = recording::parse_engine(*engine_) == recording::Engine::Rr;
    if (engine_ && request_.with_traces && recording.job().engine != recording::Engine::Rr) {
      throw Error("{} was recorded without rr; leave out --engine rr", shell_quote(recording.path().string()));
    }
    request_.ranks = ranks_.choose(recording);
    pack::write_pack(recording, request_);
    return 0;
  }

 private:
  RecordingOption recording_;
  RankListOption ranks_;
  pack::PackRequest request_;
  std::optional<std::string> output_, engine_;
};

const Registration<Pack> kPack({9, "pack", "Put ranks, with their program, libraries and inputs, into one file",
                                "  mpirr pack rec -r 0,3 -o bug.tar.zst\n"
                                "  mpirr debug bug.tar.zst -r 3     every subcommand takes it in place of DIR"});

}  // namespace
}  // namespace mpirr::cli
