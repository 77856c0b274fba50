#include "analysis/timeline.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

int run_timeline(Options& options) {
  RecordingOption recording_option(options);
  const auto choose_ranks = rank_list_option(options);
  const auto& output = options.value("-o,--output", "FILE", "The JSON file to write");
  options.parse();

  if (!output || output->empty()) throw Error("name the file to write, as in: mpirr timeline -o timeline.json");
  const recording::Recording recording = recording_option.open();
  const auto [calls, messages] = analysis::write_timeline(recording, choose_ranks(recording), *output);
  say("wrote {} (calls: {}, messages: {}); open it in Perfetto", shell_quote(*output), calls, messages);
  return 0;
}

const Registration kTimeline({run_timeline, 10, "timeline", "Write the calls and messages of all ranks, for Perfetto",
                              "  mpirr timeline -o timeline.json\n"
                              "  mpirr timeline rec -r 0-15 -o timeline.json"});

}  // namespace
}  // namespace mpirr::cli
