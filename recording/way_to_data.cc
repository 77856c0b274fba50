#include "recording/way_to_data.h"

#include <unistd.h>

#include "base/error.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "format/journal_limits.h"
#include "format/layout.h"

namespace mpirr::recording {
namespace {

constexpr std::string_view kFullSuffix = "-full";

std::string launch_words(std::string_view launcher, std::string_view protocol, int size) {
  if (launcher == "none") return "";
  if (launcher == "flux") return fmt::format("flux run -n {} ", size);
  if (launcher == "pals") return fmt::format("mpiexec -n {} ", size);
  if (launcher != "slurm") return fmt::format("mpirun -np {} ", size);
  // With a site's default of none, each rank would be a job of its own.
  const char* plugin = protocol == "pmi" ? "--mpi=pmi2 " : protocol == "pmix" ? "--mpi=pmix " : "";
  return fmt::format("srun -n {} {}", size, plugin);
}

std::string as_operand(const fs::path& path) {
  return shell_quote(path.native().starts_with('-') ? "./" + path.native() : path.native());
}

// Beside the recording, where all ranks are known to reach; or here, if that is somebody else's directory.
fs::path unused_name(const fs::path& job_name) {
  fs::path parent = job_name.parent_path();
  std::string stem = job_name.filename();
  if (stem == "." || stem == "..") {
    parent = (job_name / "..").lexically_normal();
    stem = fs::weakly_canonical(fs::absolute(job_name)).filename();
  } else if (fs::is_regular_file(quiet_status(job_name))) {
    stem = stem.substr(0, stem.rfind(".tar"));
  }
  if (access(parent.c_str(), W_OK) != 0) parent.clear();
  const std::string_view unnumbered(stem.data(), stem.find_last_not_of("0123456789") + 1);
  stem = unnumbered.ends_with(kFullSuffix) ? std::string(unnumbered) : fmt::format("{}{}", stem, kFullSuffix);
  fs::path name = parent / stem;
  std::error_code ignored;
  for (int number = 2; fs::exists(fs::symlink_status(name, ignored)); ++number)
    name = parent / fmt::format("{}{}", stem, number);
  return name;
}

}  // namespace

std::optional<std::string> obstacle_in(const RecordedRank& rank) {
  const int number = rank.start.rank;
  if (rank.running) return fmt::format("rank {} is still being recorded; let the job end first", number);
  const auto path = rank.journal_path();
  if (!path) return fmt::format("rank {} has no journal: {}", number, rank.why_no_journal());
  const format::JournalReader journal(*path);
  if (const auto incomplete = journal.incomplete()) {
    return fmt::format("the journal of rank {} ends at call {}, because {}; record the job again", number,
                       incomplete->from_call, printable(incomplete->reason));
  }
  if (const auto stop = format::early_stop(journal))
    return fmt::format("rank {} cannot be repeated: {}; record the job with --engine rr", number, printable(*stop));
  return std::nullopt;
}

std::optional<uint64_t> dataless_from(const RecordedRank& rank) {
  const auto path = rank.journal_path();
  if (!path) return std::nullopt;
  return rank.start.engine == Engine::Order ? 1 : format::JournalReader(*path).dataless_from();
}

std::string rerun_command(std::string_view launcher, std::string_view protocol, int size, const fs::path& job_name) {
  return fmt::format("{}mpirr rerun {}", launch_words(launcher, protocol, size), as_operand(job_name));
}

FullRerun full_rerun(const RankStart& start, const fs::path& job_name, const std::vector<int>& ranks) {
  const fs::path name = job_name.has_filename() ? job_name : job_name.parent_path();
  const std::string result = as_operand(unused_name(name));
  return {fmt::format("{} --ranks {} -o {}", rerun_command(start.launcher, start.protocol, start.size, name),
                      format_rank_list(ranks), result),
          result};
}

std::optional<std::string> rerun_obstacle(const RecordedRank& rank) {
  if (rank.directory.filename() != fmt::format("{}{}", format::kRankDirectoryPrefix, rank.start.rank))
    return "it needs the job's whole directory, and this is a copy of one rank's; name the former";
  try {
    const Recording job(rank.directory.parent_path(), rank.job_name);
    if (std::ssize(job.ranks()) < rank.start.size) {
      return fmt::format(
          "it needs all {} ranks, and {} holds only {}; add the others, or record the job again without --ranks",
          rank.start.size, shell_quote(rank.job_name.string()), name_ranks(job.ranks()));
    }
    for (const int number : job.ranks()) {
      if (auto obstacle = obstacle_in(job.rank(number))) return obstacle;
    }
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace mpirr::recording
