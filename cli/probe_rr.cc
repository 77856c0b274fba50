// For scripts and tests that only need to know whether rr runs here, sooner than `doctor` tells.
#include "cli/command.h"
#include "cli/json_output.h"
#include "rr/recorder.h"

namespace mpirr::cli {
namespace {

int run_probe_rr(Options& options) {
  options.parse();

  const rr::Probe probe = rr::probe();
  const rr::Recorder recorder = probe.recorder.value_or(rr::Recorder{});
  print_json({{"problem", probe.problem}, {"counters", recorder.counters}, {"buffered", recorder.buffered}});
  return 0;
}

const Registration kProbeRr({run_probe_rr, 101, "probe-rr", "", ""});

}  // namespace
}  // namespace mpirr::cli
