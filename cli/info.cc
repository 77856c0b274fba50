#include <fmt/chrono.h>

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

Json rank_json(const RecordedRank& rank, const replay::Prospects& prospects) {
  Json json{{"rank", rank.start.rank},
            {"host", rank.start.host},
            {"command", rank.start.command},
            {"engine", recording::engine_name(rank.start.engine)},
            {"ending", describe_ending(rank)},
            {"status", rank.running ? Json() : Json(rank.ending().status())},
            {"ended_by", rank.end ? Json(recording::ended_by_name(rank.end->ended_by)) : Json()},
            {"bytes", prospects.bytes},
            {"replays", prospects.engines},
            {"shared_memory", prospects.shared_memory},
            {"notes", prospects.notes}};
  if (rank.end && rank.end->trace) json["counters"] = rank.end->trace->counters;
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

void print_rank(const RecordedRank& rank, const replay::Prospects& prospects) {
  fmt::print("{:>6}  {:<20} {:<24} {:>10}  {}\n", rank.start.rank, printable(rank.start.host), describe_ending(rank),
             format_size(prospects.bytes), prospects.engines.empty() ? "nothing" : join(prospects.engines, ", "));
  for (const std::string& shared : prospects.shared_memory) fmt::print("        it {}\n", printable(shared));
  for (const std::string& note : prospects.notes) fmt::print("        {}\n", printable(note));
}

class Info : public Command {
 public:
  void declare(Options& options) override {
    recording_.declare(options);
    options.flag("--json", json_, "Print JSON");
  }

  int run() override {
    const recording::Recording recording = recording_.open();
    Json json = job_json(recording);
    recording::SharedMemoryIndex shared_memory;
    if (!json_) print_job(recording);
    for (const int number : recording.ranks()) {
      const RecordedRank rank = recording.rank(number);
      const replay::Prospects prospects = replay::prospects_of(rank, shared_memory);
      if (json_) {
        json["ranks"].push_back(rank_json(rank, prospects));
      } else {
        print_rank(rank, prospects);
      }
    }
    if (json_) print_json(json);
    return 0;
  }

 private:
  RecordingOption recording_;
  bool json_ = false;
};

const Registration<Info> kInfo({4, "info", "Show the job, and each rank's host, ending, size and what can replay it",
                                "  mpirr info rec\n"
                                "  mpirr info --json"});

}  // namespace
}  // namespace mpirr::cli
