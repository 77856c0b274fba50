#include "rerun/admission.h"

#include "base/error.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "format/layout.h"
#include "recording/way_to_data.h"

namespace mpirr::rerun {
namespace {

void admit_launch(const recording::Recording& recording, const launcher::Placement& placement,
                  const std::string& protocol) {
  const recording::RankStart& job = recording.job();
  const std::string name = shell_quote(recording.path().string());
  const bool is_usable = placement.launcher != "none" && protocol != "none";
  const std::string command = recording::rerun_command(is_usable ? placement.launcher : job.launcher,
                                                       is_usable ? protocol : job.protocol, job.size, recording.path());
  if (placement.launcher == "none" && job.size > 1)
    throw Error("a rerun runs all {} ranks of {}, so it comes after a launcher: {}", job.size, name, command);
  if (placement.size != job.size) {
    throw Error("{} is of a job with {}, and this one has {}; use: {}", name, format_count(job.size, "rank"),
                placement.size, command);
  }
  if (job.size > 1 && protocol == "none" && job.protocol != "none" && placement.launcher == "slurm")
    throw Error("srun gives these ranks no way to find each other; use: {}", command);
  // The library of either would start each rank as a job of its own.
  const auto is_mpirun = [](const std::string& launcher) { return launcher == "hydra" || launcher == "open-mpi"; };
  if (job.size > 1 && job.launcher != placement.launcher && is_mpirun(job.launcher) && is_mpirun(placement.launcher)) {
    throw Error("{} was started by {} mpirun, and this is another; use that of the program's MPI library", name,
                job.launcher == "hydra" ? "an MPICH's" : "Open MPI's");
  }
}

void admit_ranks(const recording::Recording& recording) {
  std::vector<int> missing;
  for (int rank = 0; rank < recording.job().size; ++rank) {
    if (!std::ranges::binary_search(recording.ranks(), rank)) missing.push_back(rank);
  }
  if (missing.empty()) return;
  throw Error(
      "a rerun needs all {} ranks, and {} lacks {}; copy the missing directories into it, or record the job again "
      "without --ranks",
      recording.job().size, shell_quote(recording.path().string()), name_ranks(missing));
}

// The ranks would find these too, but only after reading their journals.
void admit_places(const RerunRequest& request) {
  if (request.output && fs::exists(quiet_status(*request.output / format::kJobClaimName))) {
    throw Error("{} holds another job's recording; remove it, or name a new directory with -o",
                shell_quote(request.output->string()));
  }
  std::error_code error;
  if (request.keep_files) fs::create_directories(*request.keep_files, error);
  if (error) throw Error("cannot create {} for --keep-files: {}", request.keep_files->string(), error.message());
}

}  // namespace

void admit_job(const RerunRequest& request, const recording::Recording& recording, const launcher::Placement& placement,
               const std::string& protocol) {
  admit_ranks(recording);
  admit_launch(recording, placement, protocol);
  if (request.ranks && request.ranks->back() >= placement.size)
    throw Error("--ranks names rank {}, but the job's ranks are 0 to {}", request.ranks->back(), placement.size - 1);
  admit_places(request);
}

recording::RecordedRank admit_rank(const recording::Recording& recording, int number) {
  recording::RecordedRank rank = recording.rank(number);
  if (const auto obstacle = recording::obstacle_in(rank)) throw Error("{}", *obstacle);
  return rank;
}

void admit_habits(const RerunRequest& request, int rank, const Habits& habits) {
  if (!habits.joins_other_job.empty()) {
    throw Error("rank {} calls {}, and a rerun cannot bring the other job back; record it with --engine rr", rank,
                habits.joins_other_job);
  }
  if (request.uses_rr() && habits.shares_window != 0) {
    throw Error(
        "the job depends on its node layout: rank {} shares a window at call {}, and under rr each rank is alone on "
        "its node; leave out --engine rr",
        rank, habits.shares_window);
  }
}

}  // namespace mpirr::rerun
