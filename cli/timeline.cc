#include "analysis/timeline.h"

#include <unistd.h>

#include <cstdio>
#include <memory>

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
    if (!output_) throw Error("name the file to write, as in: mpirr timeline -o timeline.json");
    const recording::Recording recording = recording_.open();
    const std::vector<int> ranks = ranks_.choose(recording);

    // A damaged journal must not cost the user an earlier file of that name, nor leave half of a new one.
    const bool in_place = fs::is_other(*output_) || fs::is_symlink(*output_);
    const std::string draft = in_place ? *output_ : fmt::format("{}.{}", *output_, getpid());
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(draft.c_str(), in_place ? "we" : "wxe"),
                                                               std::fclose);
    if (!file) throw system_error("cannot write {}", shell_quote(*output_));
    try {
      const analysis::TimelineTotals totals = analysis::write_timeline(recording, ranks, file.get());
      if (std::fflush(file.get()) != 0 || (!in_place && std::rename(draft.c_str(), output_->c_str()) != 0)) {
        throw system_error("cannot write {}", shell_quote(*output_));
      }
      say("wrote {} (calls: {}, messages: {}); open it in Perfetto", shell_quote(*output_), totals.calls,
          totals.messages);
    } catch (...) {
      if (!in_place) std::remove(draft.c_str());
      throw;
    }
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
