#include "pack/pack.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

int run_pack(Options& options) {
  RecordingOption recording_option(options);
  const auto choose_ranks = rank_list_option(options);
  const auto& output = options.value("-o,--output", "FILE", "The .tar.zst file to write");
  const auto& engine = options.value("--engine", "rr|calls", "With calls, leave out the rr traces");
  const bool& keep_secrets = options.flag("--keep-secrets", "Keep the environment variables that look like secrets");
  options.parse();

  if (!output || output->empty()) throw Error("name the file to write, as in: mpirr pack -o bug.tar.zst");
  pack::PackRequest request{.output = *output, .keep_secrets = keep_secrets};
  const recording::Recording recording = recording_option.open();
  if (engine) request.with_traces = recording::parse_engine(*engine) == recording::Engine::Rr;
  if (engine && request.with_traces && recording.job().engine != recording::Engine::Rr) {
    throw Error("{} was recorded without rr; leave out --engine rr", shell_quote(recording.path().string()));
  }
  request.ranks = choose_ranks(recording);
  pack::write_pack(recording, request);
  return 0;
}

const Registration kPack({run_pack, 9, "pack", "Put ranks, with their program, libraries and inputs, into one file",
                          "  mpirr pack rec -r 0,3 -o bug.tar.zst\n"
                          "  mpirr debug bug.tar.zst -r 3     every subcommand takes it in place of DIR"});

}  // namespace
}  // namespace mpirr::cli
