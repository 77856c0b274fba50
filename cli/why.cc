#include "cli/why.h"

#include <cstdio>

#include "analysis/diagnosis.h"
#include "analysis/page.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/findings_output.h"
#include "cli/recording_options.h"
#include "pack/pack.h"
#include "replay/prospects.h"

namespace mpirr::cli {
namespace {

template <typename Item>
Json array_of(const std::vector<Item>& items, Json (*convert)(const Item&)) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(convert(item));
  return array;
}

Json frame_json(const analysis::Frame& frame) { return location_json(frame.location); }

Json failure_json(const std::optional<analysis::FirstFailure>& failure) {
  if (!failure) return nullptr;
  return {{"rank", failure->rank},
          {"ending", failure->ending.describe()},
          {"location", location_json(failure->location)},
          {"stack", array_of(failure->stack, frame_json)}};
}

Json wait_json(const analysis::Remark& wait) { return {{"ranks", wait.ranks}, {"for", wait.text}}; }

Json state_json(const analysis::RankState& state) {
  return {{"ranks", state.ranks},
          {"state", state.text},
          {"call", text_or_null(state.call)},
          {"location", location_json(state.location)},
          {"callers", callers_json(state.location)},
          {"waits", array_of(state.waits, wait_json)}};
}

Json variant_json(const analysis::Mismatch::Variant& variant) {
  return {{"ranks", variant.ranks},
          {"call", variant.call},
          {"location", location_json(variant.location)},
          {"callers", callers_json(variant.location)}};
}

Json mismatch_json(const analysis::Mismatch& found) {
  return {{"communicator", found.communicator},
          {"position", found.position + 1},
          {"calls", array_of(found.variants, variant_json)}};
}

Json unreceived_json(const analysis::UnreceivedMessages& messages) {
  return {{"sender", messages.sender},
          {"receiver", messages.receiver},
          {"tag", messages.tag},
          {"communicator", messages.communicator},
          {"count", messages.count},
          {"bytes", messages.bytes},
          {"call", messages.call},
          {"location", location_json(messages.location)},
          {"near_miss", text_or_null(messages.near_miss)}};
}

Json stack_json(const analysis::SharedStack& stack) {
  return {{"ranks", stack.ranks}, {"main", stack.is_main}, {"frames", array_of(stack.frames, frame_json)}};
}

Json chaos_json(const analysis::ChaosSummary& chaos) {
  return chaos.count == 0 ? Json() : Json{{"seed", chaos.seed}, {"count", chaos.count}, {"choices", chaos.choices}};
}

Json diagnosis_json(const analysis::Diagnosis& diagnosis, const std::string& then) {
  return {{"cause", analysis::cause_name(diagnosis.cause)},
          {"culprits", diagnosis.culprits},
          {"summary", diagnosis.summary},
          {"failure", failure_json(diagnosis.failure)},
          {"leads", findings_json(diagnosis.leads)},
          {"chaos", chaos_json(diagnosis.chaos)},
          {"states", array_of(diagnosis.states, state_json)},
          {"cycles", diagnosis.cycles},
          {"mismatches", array_of(diagnosis.mismatches, mismatch_json)},
          {"unreceived", array_of(diagnosis.unreceived, unreceived_json)},
          {"stacks", array_of(diagnosis.stacks, stack_json)},
          {"unknown", diagnosis.unknown},
          {"command", diagnosis.command},
          {"then", text_or_null(then)}};
}

// The diagnosis knows where to look, but not what can be replayed. Returns the command that follows a rerun, if it
// takes one.
std::string fit_command_to_replay(const recording::Recording& recording, analysis::Diagnosis& diagnosis) {
  if (diagnosis.command.empty() || !diagnosis.damage.empty()) return "";
  const recording::RecordedRank rank = recording.rank(diagnosis.commands_rank);
  const replay::WayToEnd way = replay::way_to_end(rank);
  const std::string name = shell_quote(recording.path().string());
  if (way.rerun) {
    const std::string debug = std::exchange(diagnosis.command, way.rerun->command);
    return "mpirr debug " + way.rerun->result + debug.substr(("mpirr debug " + name).size());
  }
  if (!way.obstacle) {
    diagnosis.command += way.flags;
  } else if (diagnosis.cause != analysis::Cause::kOk || rank.start.engine == recording::Engine::Order) {
    diagnosis.unknown.push_back(
        fmt::format("What rank {} held in the end, which no replay reaches: {}.", rank.start.rank, *way.obstacle));
    diagnosis.command =
        rank.journal_path() ? fmt::format("mpirr log {} -r {}", name, rank.start.rank) : "mpirr info " + name;
  }
  return "";
}

std::string fit_all_commands(const recording::Recording& recording, analysis::Diagnosis& diagnosis) {
  if (diagnosis.damage.empty()) fit_commands(recording, diagnosis.leads);
  return fit_command_to_replay(recording, diagnosis);
}

std::string report_text(const analysis::Diagnosis& diagnosis, const std::string& then) {
  return analysis::diagnosis_text(diagnosis) + (then.empty() ? "" : "  " + then + "\n");
}

int run_why(Options& options) {
  RecordingOption recording_option(options);
  const bool& as_json = options.flag("--json", "Print JSON, with no list cut short");
  const auto& page = options.value("--html", "FILE", "Also write it as one page, with pictures");
  options.parse();
  if (page && page->empty()) throw Error("name the file to write, as in: mpirr why --html why.html");

  const recording::Recording recording = recording_option.open();
  analysis::Diagnosis diagnosis = analysis::diagnose(recording, recording.path());
  const std::string then = fit_all_commands(recording, diagnosis);
  if (page) {
    const std::string command =
        std::exchange(diagnosis.command, then.empty() ? diagnosis.command : diagnosis.command + "; " + then);
    analysis::write_page(recording, diagnosis, *page);
    diagnosis.command = command;
  }
  if (as_json) {
    print_json(diagnosis_json(diagnosis, then));
  } else {
    fmt::print("{}{}", report_text(diagnosis, then), pack::packed_report(recording));
  }
  if (diagnosis.damage.empty()) return 0;
  std::fflush(stdout);
  throw Error("{}", diagnosis.damage);
}

const Registration kWhy({run_why, 7, "why", "Say what ended the job, and which ranks to look at",
                         "  mpirr why\n"
                         "  mpirr why rec --html why.html\n"
                         "  mpirr why rec --json | jq .culprits"});

}  // namespace

std::string why_text(const recording::Recording& recording, analysis::Diagnosis diagnosis) {
  const std::string then = fit_all_commands(recording, diagnosis);
  return report_text(diagnosis, then);
}

}  // namespace mpirr::cli
