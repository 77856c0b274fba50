#include "analysis/timeline.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

class Timeline : public Command {
 public:
  void declare(Options& options) override {
    recording_.declare(options);
    ranks_.declare(options);
    options.value("-o,--output", "FILE", output_, "The JSON file to write");
  }

  int run() override {
    if (!output_ || output_->empty()) throw Error("name the file to write, as in: mpirr timeline -o timeline.json");
    const recording::Recording recording = recording_.open();
    const auto [calls, messages] = analysis::write_timeline(recording, ranks_.choose(recording), *output_);
    say("wrote {} (calls: {}, messages: {}); open it in Perfetto", shell_quote(*output_), calls, messages);
    return 0;
  }

 private:
  RecordingOption recording_;
  RankListOption ranks_;
  std::optional<std::string> output_;
};

const Registration<Timeline> kTimeline({.order = 8,
                                        .name = "timeline",
                                        .summary = "Write the calls and messages of all ranks, for Perfetto",
                                        .examples = "  mpirr timeline -o timeline.json\n"
                                                    "  mpirr timeline rec -r 0-15 -o timeline.json"});

}  // namespace
}  // namespace mpirr::cli
