#include "cli/command.h"
#include "cli/json_output.h"
#include "rr/recorder.h"

namespace mpirr::cli {
namespace {
class ProbeRr : public Command {
 public:
  void declare(Options& /*options*/) override {}
  int run() override {
    const rr::Probe probe = rr::probe();
    print_json({{"problem", probe.problem},
                {"counters", probe.recorder && probe.recorder->counters},
                {"buffered", probe.recorder && probe.recorder->buffered}});
    return 0;
  }
};
const Registration<ProbeRr> kProbeRr({99, "probe-rr", "", ""});
}  // namespace
}  // namespace mpirr::cli
