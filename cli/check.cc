#include "analysis/diagnosis.h"
#include "cli/command.h"
#include "cli/findings_output.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

int run_check(Options& options) {
  RecordingOption recording_option(options);
  const bool& as_json = options.flag("--json", "Print JSON, with no list cut short");
  options.parse();

  const recording::Recording recording = recording_option.open();
  analysis::Diagnosis diagnosis = analysis::diagnose(recording, recording.path(), UINT64_MAX);
  if (diagnosis.damage.empty()) fit_commands(recording, diagnosis.findings);
  if (as_json) {
    print_json({{"findings", findings_json(diagnosis.findings)}, {"unknown", diagnosis.unknown}});
  } else {
    fmt::print("{}", analysis::findings_text(diagnosis));
  }
  std::fflush(stdout);
  if (!diagnosis.damage.empty()) throw Error("{}", diagnosis.damage);
  return std::ranges::any_of(diagnosis.findings, &analysis::Finding::is_error) ? 1 : 0;
}

const Registration kCheck({run_check, 8, "check",
                           "List the errors and races that a recording shows, though the job may have ended well",
                           "  mpirr check\n"
                           "  mpirr check rec --json | jq '.findings[].text'"});

}  // namespace
}  // namespace mpirr::cli
