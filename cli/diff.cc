#include "analysis/comparison.h"
#include "cli/command.h"
#include "cli/findings_output.h"
#include "cli/recording_options.h"

namespace mpirr::cli {
namespace {

void print_comparison(const analysis::Comparison& comparison) {
  if (comparison.first) fmt::print("{}\n\n", comparison.first->text);
  fmt::print("{}\n", comparison.verdict);
  for (const analysis::Finding& cause : comparison.causes) fmt::print("  {}\n", cause.text);
  if (!comparison.unknown.empty()) fmt::print("\nNot known:\n");
  for (const std::string& what : comparison.unknown) fmt::print("  {}\n", what);
  if (comparison.first) fmt::print("\nTo look there:\n  {}\n", comparison.first->command);
}

int run_diff(Options& options) {
  RecordingOption first_option(options, "DIR1", "A recording or a pack, such as one of a run that went well");
  RecordingOption second_option(options, "DIR2", "One of another run of the same job");
  const bool& as_json = options.flag("--json", "Print JSON");
  options.parse();

  if (!second_option.is_given()) throw Error("name two recordings, as in: mpirr diff good bad");
  const recording::Recording first = first_option.open();
  const recording::Recording second = second_option.open();
  symbols::SourceResolver resolver;
  analysis::Run one(first, resolver);
  analysis::Run other(second, resolver);
  analysis::Comparison comparison = analysis::compare_runs(one, other);
  if (comparison.first) fit_commands(second, {&*comparison.first, 1});
  if (as_json) {
    print_json({{"first", comparison.first ? finding_json(*comparison.first) : Json()},
                {"causes", findings_json(comparison.causes)},
                {"verdict", comparison.verdict},
                {"unknown", comparison.unknown}});
  } else {
    print_comparison(comparison);
  }
  return comparison.first ? 1 : 0;
}

const Registration kDiff({run_diff, 9, "diff", "Say where two runs first part, and why",
                          "  mpirr diff good bad\n"
                          "  mpirr diff good bad --json | jq .first"});

}  // namespace
}  // namespace mpirr::cli
