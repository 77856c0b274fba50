#include "replay/verify.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "cli/json_output.h"
#include "cli/recording_options.h"
#include "launcher/placement.h"
#include "pmi_proxy/launcher_link.h"
#include "recording/way_to_data.h"

namespace mpirr::cli {
namespace {

launcher::Placement own_placement() {
  Environment environment = Environment::current();
  // The shell of `srun --pty` has the variables of task 0, and no other task does the rest.
  if (environment.has("SLURM_PTY_PORT") && !environment.has("MPI_LOCALNRANKS") &&
      !environment.has("OMPI_COMM_WORLD_RANK"))
    return {};
  std::optional<pmi::LauncherLink> link = pmi::LauncherLink::open(environment);
  if (link) link->finalize_if_used();
  return launcher::find_placement(environment, link ? std::function([] { return std::string("verify"); }) : nullptr);
}

using replay::Verdict;

std::string_view verdict_name(Verdict::Kind kind) {
  constexpr std::array kNames = {"skipped", "matches", "differs", "fails"};
  return kNames.at(static_cast<size_t>(kind));
}

Json verdicts_json(std::vector<Verdict> verdicts) {
  std::ranges::sort(verdicts, {}, &Verdict::rank);
  Json ranks = Json::array();
  Verdict::Kind worst = verdicts.empty() ? Verdict::Kind::kMatches : Verdict::Kind::kSkipped;
  for (const Verdict& verdict : verdicts) {
    worst = std::max(worst, verdict.kind);
    const Json first{{"call", verdict.call},
                     {"function", text_or_null(verdict.function)},
                     {"location", text_or_null(verdict.location)},
                     {"text", verdict.difference}};
    ranks.push_back({{"rank", verdict.rank},
                     {"verdict", verdict_name(verdict.kind)},
                     {"engine", text_or_null(verdict.engine)},
                     {"differences", verdict.differences},
                     {"first", verdict.differences > 0 ? first : Json()},
                     {"reason", text_or_null(verdict.reason)},
                     {"text", verdict.text}});
  }
  return {{"verdict", verdict_name(worst)}, {"ranks", ranks}};
}

// A check that has replayed nothing must not pass for one that has.
void refuse_if_none_has_data(const recording::Recording& recording, const std::vector<int>& ranks) {
  if (std::ranges::any_of(ranks, [&](int rank) { return may_have_data(recording, rank); })) return;
  const recording::RecordedRank rank = recording.rank(ranks.front());
  if (const auto obstacle = recording::rerun_obstacle(rank))
    throw Error("nothing was replayed, for lack of data, and no rerun is possible: {}", *obstacle);
  throw Error("nothing was replayed, for lack of data; this checks the whole job: {}",
              recording::rerun_command(rank.start.launcher, rank.start.protocol, rank.start.size, rank.job_name));
}

int run_verify(Options& options) {
  RecordingOption recording_option(options);
  const auto choose_ranks = rank_list_option(options);
  const auto named_engine = engine_option(options);
  const bool& strict =
      options.flag("--strict", "Fail too if a rank only differs in sent data, standard error or files");
  const bool& as_json = options.flag("--json", "Print JSON");
  options.parse();

  const replay::ReplayRequest request{named_engine()};
  const launcher::Placement placement = own_placement();
  const recording::Recording recording = recording_option.open();
  const std::vector<int> chosen = choose_ranks(recording);
  std::vector<int> share;
  for (size_t i = placement.rank; i < chosen.size(); i += placement.size) share.push_back(chosen[i]);

  if (placement.rank == 0 && std::ssize(recording.ranks()) < recording.job().size) {
    say("the recording holds only {} of the job's {} ranks", recording.ranks().size(), recording.job().size);
  }
  if (placement.size > 1 && placement.rank == 0) say("{} tasks share the {} ranks", placement.size, chosen.size());

  // A launcher has been told how many to run on each node.
  const size_t parallel = placement.size > 1 ? 1 : allowed_cpus().size();
  std::vector<Verdict> verdicts;
  bool has_named_edits = false;
  replay::verify_ranks(recording, share, request, parallel, [&](const Verdict& verdict) {
    verdicts.push_back(verdict);
    if (!verdict.ignored_edits.empty() && !std::exchange(has_named_edits, true)) say_line(verdict.ignored_edits);
    if (as_json) return;
    const std::string_view word = verdict.kind == Verdict::Kind::kFails ? "FAILS" : verdict_name(verdict.kind);
    write_all(STDOUT_FILENO, fmt::format("rank {} {}: {}\n", verdict.rank, word, printable(verdict.text)));
  });
  // One line and one write, which those of other tasks do not break.
  if (as_json) write_all(STDOUT_FILENO, json_text(verdicts_json(verdicts), placement.size > 1 ? -1 : 2) + "\n");

  const auto count = [&](Verdict::Kind kind) { return std::ranges::count(verdicts, kind, &Verdict::kind); };
  const auto failures = count(Verdict::Kind::kFails) + (strict ? count(Verdict::Kind::kDiffers) : 0);
  if (failures > 0) throw Error("{} of {} ranks did not replay as recorded", failures, share.size());
  if (placement.rank == 0 && count(Verdict::Kind::kSkipped) > 0) refuse_if_none_has_data(recording, chosen);
  return 0;
}

const Registration kVerify({run_verify, 6, "verify",
                            "Replay ranks and compare them with the recording; 0 unless one fails",
                            "  mpirr verify rec\n"
                            "  srun -n 64 mpirr verify rec     each task takes its share of the ranks"});

}  // namespace
}  // namespace mpirr::cli
