#include "hunt/hunt.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/error.h"
#include "base/process.h"
#include "base/quantities.h"
#include "base/text.h"
#include "cli/record.h"
#include "cli/why.h"
#include "recording/job_directory.h"

namespace mpirr::cli {
namespace {

using Words = std::vector<std::string>;

constexpr uint64_t kUsualRuns = 100;
constexpr const char* kHuntExample = "mpirr hunt -o rec -- mpirun -np 4 mpirr record ./app";

// Takes over those of a recorder's options that the hunt gives anew for each run, and returns its other words.
Words adopt_recorder(Words words, hunt::HuntRequest& request, std::optional<uint64_t>& seed) {
  CLI::App parser;
  Options options(parser, "record", std::move(words));
  const launcher::RecordRequest recorder = parse_record_request(options);
  if (request.directory.empty()) request.directory = recorder.output.value_or("");
  if (!request.timeout) request.timeout = recorder.timeout;
  if (recorder.chaos && recorder.has_seed) seed = recorder.chaos->seed;
  Words kept = options.own_words();
  std::erase_if(kept, [](const std::string& word) {
    return word.empty() || starts_with_any(word, std::array{"--output", "--timeout", "--chaos"});
  });
  kept.emplace_back("--");
  kept.insert(kept.end(), recorder.command.begin(), recorder.command.end());
  return kept;
}

// A lone colon begins another program of the same job.
void adopt_command(const Words& words, hunt::HuntRequest& request) {
  const auto is_recorder = [](const std::string& program, const std::string& subcommand) {
    return file_name(program) == "mpirr" && plain_name(subcommand) == "record";
  };
  std::optional<uint64_t> seed;
  const bool has_launcher = std::adjacent_find(words.begin(), words.end(), is_recorder) != words.begin();
  request.command.emplace_back();
  for (auto part = words.begin(); part != words.end();) {
    const auto end = has_launcher ? std::find(part + 1, words.end(), ":") : words.end();
    const auto recorder = std::adjacent_find(part, end, is_recorder);
    if (recorder == end) {
      throw Error("{} has no 'mpirr record', whose options the hunt has to set; put it before the program, as in: {}",
                  part == words.begin() && end == words.end() ? "the command" : "a part of the command", kHuntExample);
    }
    request.command.back().insert(request.command.back().end(), part, recorder + 2);
    request.command.push_back(adopt_recorder({recorder + 2, end}, request, seed));
    part = end;
  }
  constexpr uint64_t kFirstSeeds = 1'000'000;
  request.first_seed = seed.value_or(format::roll(wall_clock_ns()) % kFirstSeeds);
}

int run_hunt(Options& options) {
  const auto& output =
      options.value("-o,--output", "DIR", "Where the failure's recording stays (default: a new directory here)");
  const auto& runs =
      options.value("--runs", "N", "Give up after so many runs (default: 100, unless there is a --time)");
  const auto& time = options.value("--time", "TIME", "Give up after this long, such as 10m");
  const auto& timeout =
      options.value("--timeout", "TIME", "A run that takes longer hangs (default: from the runs that pass)");
  const Words words =
      options.parse(Syntax::Tail::kFromFirstOperand, " [--] LAUNCHER... mpirr record [OPTIONS] PROGRAM...");
  if (words.empty()) throw Error("there is no command to hunt in; try: {}", kHuntExample);
  if (output && output->empty()) throw Error("the directory after -o is empty; name one, or leave -o out");
  hunt::HuntRequest request{.directory = output.value_or(""), .runs = time ? UINT64_MAX : kUsualRuns};
  if (runs) request.runs = parse_integer<uint64_t>(trim(*runs)).value_or(0);
  if (request.runs == 0) throw Error("--runs takes a whole number above 0, and not {}", shell_quote(*runs));
  if (time) request.time = parse_duration(*time);
  if (timeout) request.timeout = parse_duration(*timeout);
  adopt_command(words, request);
  require_program(words.front());
  if (request.directory.empty()) request.directory = recording::default_job_directory(std::to_string(wall_clock_ns()));

  const hunt::HuntResult result = hunt::hunt(request);
  fmt::print("{}", result.report);
  if (result.has_find) {
    const recording::Recording recording(request.directory);
    analysis::Diagnosis diagnosis = analysis::diagnose(recording, recording.path());
    diagnosis.chaos = {};  // The report has it.
    fmt::print("\n{}", why_text(recording, std::move(diagnosis)));
    return 1;
  }
  std::fflush(stdout);
  if (result.signal != 0) end_as({.signal = result.signal});
  return 0;
}

const Registration kHunt({run_hunt, 0, "hunt", "Run a job again and again, provoking races, until it fails or hangs",
                          "  mpirr hunt -o rec -- mpirun -np 4 mpirr record ./app input.txt\n"
                          "  mpirr hunt --time 10m -- mpirun -np 4 mpirr record --engine calls ./app"});

}  // namespace
}  // namespace mpirr::cli
