#include "pack/pack.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

bool wants_traces(const recording::Recording& recording, const std::vector<int>& ranks, recording::Engine engine) {
  using recording::Engine;
  const auto has_trace = [&](int rank) { return recording.rank(rank).start.engine == Engine::Rr; };
  if (engine == Engine::Rr && std::ranges::none_of(ranks, has_trace))
    throw Error("{} was recorded without rr; leave out --engine rr", shell_quote(recording.path().string()));
  if (engine == Engine::Order && std::ranges::any_of(ranks, [&](int rank) { return may_have_data(recording, rank); }))
    throw Error("pack cannot take the data out of a journal; leave out --engine order, or choose ranks with -r");
  return engine == Engine::Rr;
}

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
  request.ranks = choose_ranks(recording);
  if (engine) request.with_traces = wants_traces(recording, request.ranks, recording::parse_engine(*engine));
  pack::write_pack(recording, request);
  return 0;
}

const Registration kPack({run_pack, 11, "pack", "Put ranks, with their program, libraries and inputs, into one file",
                          "  mpirr pack rec -r 0,3 -o bug.tar.zst\n"
                          "  mpirr debug bug.tar.zst -r 3     every subcommand takes it in place of DIR"});

}  // namespace
}  // namespace mpirr::cli
