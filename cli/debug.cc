#include "debugger/debug.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

int run_debug(Options& options) {
  RecordingOption recording_option(options);
  const auto open_rank = rank_option(options, RankUse::kReplay);
  const auto named_engine = engine_option(options);
  const auto& at = options.value("--at", "end|nan|call:N",
                                 "Start at the rank's crash or end, where it makes a NaN, or at its N-th MPI call");
  const auto& executable =
      options.value("--exe", "PATH", "Debug this rebuilt program or edited script in place of the recorded one");
  const auto& port =
      options.value("--listen", "PORT", "Wait for a gdb on this port of 127.0.0.1 (0 for any) instead of starting one");
  debugger::DebugRequest request{.gdb_arguments = options.parse(Syntax::Tail::kAfterDashes, " [-- GDB ARGS...]")};

  request.replay = {.engine = named_engine(), .executable = executable};
  if (at) request.at = debugger::Destination::parse(*at);
  if (request.at.kind == debugger::Destination::Kind::Nan && !request.replay.engine)
    request.replay.engine = recording::Engine::Calls;
  if (port) {
    request.port = parse_integer<uint16_t>(*port);
    if (!request.port) throw Error("{} is not a port; give --listen a number up to 65535", shell_quote(*port));
    if (!request.gdb_arguments.empty())
      throw Error("--listen starts no gdb; give its arguments to the gdb that attaches");
  }
  const recording::Recording recording = recording_option.open();
  return debugger::debug(recording, open_rank(recording), request);
}

const Registration kDebug({run_debug, 3, "debug", "Debug one recorded rank in gdb, forwards and backwards",
                           "  mpirr debug rec -r 1 --at end\n"
                           "  mpirr debug rec -r 1 --at end --exe ./app-O0\n"
                           "  mpirr debug rec -r 1 -- -ex 'break solve' -ex continue\n"
                           "  mpirr debug rec -r 1 --listen 5555"});

}  // namespace
}  // namespace mpirr::cli
