#include "debugger/debug.h"

#include "base/error.h"
#include "base/text.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

class Debug : public Command {
 public:
  void declare(Options& options) override {
    recording_.declare(options);
    rank_.declare(options);
    engine_.declare(options);
    options.value("--at", "end|call:N", at_, "Start at the rank's crash or end, or at its N-th MPI call");
    options.value("--listen", "PORT", port_,
                  "Wait for a gdb on this port of 127.0.0.1 (0 for any) instead of starting one");
    options.after_dashes("GDB ARGS...", request_.gdb_arguments);
  }

  int run() override {
    request_.engine = engine_.choice();
    if (at_) request_.at = debugger::Destination::parse(*at_);
    if (port_) {
      request_.port = parse_integer<uint16_t>(*port_);
      if (!request_.port) throw Error("{} is not a port; give --listen a number up to 65535", shell_quote(*port_));
      if (!request_.gdb_arguments.empty())
        throw Error("--listen starts no gdb; give its arguments to the gdb that attaches");
    }
    const recording::Recording recording = recording_.open();
    return debugger::debug(recording, rank_.open(recording), request_);
  }

 private:
  RecordingOption recording_;
  RankOption rank_;
  EngineOption engine_;
  debugger::DebugRequest request_;
  std::optional<std::string> at_, port_;
};

const Registration<Debug> kDebug({3, "debug", "Debug one recorded rank in gdb, forwards and backwards",
                                  "  mpirr debug rec -r 1 --at end\n"
                                  "  mpirr debug rec -r 1 -- -ex 'break solve' -ex continue\n"
                                  "  mpirr debug rec -r 1 --listen 5555"});

}  // namespace
}  // namespace mpirr::cli
