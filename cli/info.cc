#include <fmt/chrono.h>

#include <cstdio>

#include "analysis/rank_states.h"
#include "base/error.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "cli/json_output.h"
#include "cli/recording_options.h"
#include "replay/prospects.h"

namespace mpirr::cli {
namespace {

using recording::RecordedRank;

std::string describe_ending(const RecordedRank& rank) {
  if (!rank.end) return rank.running ? "running" : "killed with its recorder";
  if (rank.end->abort_code) return fmt::format("MPI_Abort {}", *rank.end->abort_code);
  if (rank.end->ended_by == recording::EndedBy::Itself) return rank.ending().describe();
  return fmt::format("{} ({})", rank.ending().describe(), recording::ended_by_name(rank.end->ended_by));
}

// As much as can be read of one rank.
struct RankInfo {
  RankInfo(const recording::Recording& recording, int rank_number, recording::SharedMemoryIndex& shared_memory)
      : number(rank_number) {
    try {
      rank = recording.rank(number);
      prospects = replay::prospects_of(*rank, shared_memory);
    } catch (const Error& error) {
      damage = error.what();
      if (rank) prospects.bytes = directory_size(rank->directory);
    }
  }

  int number;
  std::optional<RecordedRank> rank;
  replay::Prospects prospects;
  std::string damage;
};

Json rank_json(const RankInfo& info) {
  const auto& [number, rank, prospects, damage] = info;
  Json json{{"rank", number},
            {"host", rank ? Json(rank->start.host) : Json()},
            {"command", rank ? Json(rank->start.command) : Json()},
            {"engine", rank ? Json(recording::engine_name(rank->start.engine)) : Json()},
            {"ending", rank ? Json(describe_ending(*rank)) : Json()},
            {"status", rank && !rank->running ? Json(rank->ending().status()) : Json()},
            {"ended_by", rank && rank->end ? Json(recording::ended_by_name(rank->end->ended_by)) : Json()},
            {"bytes", rank ? Json(prospects.bytes) : Json()},
            {"replays", prospects.engines},
            {"dataless_from", prospects.dataless_from ? Json(*prospects.dataless_from) : Json()},
            {"shared_memory", prospects.shared_memory},
            {"notes", prospects.notes}};
  if (rank && rank->end && rank->end->trace) json["counters"] = rank->end->trace->counters;
  if (!damage.empty()) json["damage"] = damage;
  return json;
}

Json job_json(const recording::Recording& recording) {
  const recording::RankStart& job = recording.job();
  return {{"job_id", job.job_id},     {"size", job.size},          {"launcher", job.launcher},
          {"protocol", job.protocol}, {"command", job.command},    {"directory", job.directory},
          {"time_ns", job.time_ns},   {"kernel", job.kernel},      {"cpu", job.cpu},
          {"settings", job.settings}, {"mpirr", job.mpirr_version}};
}

void print_job(const recording::Recording& recording) {
  const recording::RankStart& job = recording.job();
  fmt::print("command   {}\n", printable(shell_command(job.command)));
  fmt::print("in        {}\n", printable(job.directory));
  fmt::print("started   {:%F %T %Z}, launcher {}\n", fmt::localtime(job.time_ns / 1'000'000'000),
             printable(job.launcher));
  fmt::print("machine   {}, Linux {}\n", printable(job.cpu), printable(job.kernel));
  fmt::print("recorded  {} of {}\n\n", name_ranks(recording.ranks()), job.size);
  fmt::print("{:>6}  {:<20} {:<24} {:>10}  {}\n", "rank", "host", "ending", "size", "replays with");
}

void print_rank(const RankInfo& info, bool can_rerun) {
  const auto& [number, rank, prospects, damage] = info;
  std::vector<std::string> ways = prospects.engines;
  if (prospects.dataless_from && can_rerun) ways.insert(ways.begin(), "rerun");
  const std::string engines = ways.empty() ? "nothing" : join(ways, ", ");
  fmt::print("{:>6}  {:<20} {:<24} {:>10}  {}\n", number, rank ? printable(rank->start.host) : "?",
             rank ? describe_ending(*rank) : "?", rank ? format_size(prospects.bytes) : "?",
             damage.empty() ? engines : "?");
  if (!damage.empty()) fmt::print("        {}\n", printable(damage));
  if (prospects.dataless_from && rank && rank->start.engine != recording::Engine::Order)
    fmt::print("        {}\n", replay::describe_missing_data(*rank));
  for (const std::string& shared : prospects.shared_memory) fmt::print("        it {}\n", printable(shared));
  for (const std::string& note : prospects.notes) fmt::print("        {}\n", printable(note));
}

// The ranks that lack data, and the way to it.
class MissingData {
 public:
  void note(const RankInfo& info) {
    if (!info.rank || !info.prospects.dataless_from) return;
    if (ranks_.empty()) {
      obstacle_ = recording::rerun_obstacle(*info.rank);
      const recording::RankStart& job = info.rank->start;
      command_ = obstacle_ ? "" : recording::rerun_command(job.launcher, job.protocol, job.size, info.rank->job_name);
    }
    ranks_.push_back(info.number);
  }

  // Empty unless it is needed and possible.
  const std::string& rerun_command() const { return command_; }

  void print() const {
    if (ranks_.empty()) return;
    const std::string ranks = analysis::name_ranks_briefly(ranks_);
    if (obstacle_)
      return fmt::print("\nData is missing for {}, and no rerun is possible: {}\n", ranks, printable(*obstacle_));
    fmt::print(
        "\nData is missing for {}. To run the job again, and with --ranks LIST -o NEW to record that data:\n  {}\n",
        ranks, command_);
  }

 private:
  std::vector<int> ranks_;
  std::optional<std::string> obstacle_;
  std::string command_;
};

int run_info(Options& options) {
  RecordingOption recording_option(options);
  const bool& as_json = options.flag("--json", "Print JSON");
  options.parse();

  const recording::Recording recording = recording_option.open();
  Json json = job_json(recording);
  recording::SharedMemoryIndex shared_memory;
  if (!as_json) print_job(recording);
  std::vector<int> damaged;
  std::string first_damage;
  MissingData missing;
  for (const int number : recording.ranks()) {
    const RankInfo info(recording, number, shared_memory);
    missing.note(info);
    if (as_json) {
      json["ranks"].push_back(rank_json(info));
    } else {
      print_rank(info, !missing.rerun_command().empty());
    }
    if (!info.damage.empty()) damaged.push_back(number);
    if (first_damage.empty()) first_damage = info.damage;
  }
  json["rerun"] = text_or_null(missing.rerun_command());
  as_json ? print_json(json) : missing.print();
  if (damaged.empty()) return 0;
  std::fflush(stdout);
  throw Error("{} cannot be read: {}", analysis::name_ranks_briefly(damaged), first_damage);
}

const Registration kInfo({run_info, 4, "info",
                          "Show the job, and each rank's host, ending, size and what can replay it",
                          "  mpirr info rec\n"
                          "  mpirr info --json"});

}  // namespace
}  // namespace mpirr::cli
