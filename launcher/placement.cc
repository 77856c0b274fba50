#include "launcher/placement.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "base/host.h"
#include "base/quantities.h"
#include "base/rank_list.h"
#include "base/text.h"

namespace mpirr::launcher {
namespace {

struct KnownLauncher {
  const char* name;
  const char* mark;  // A variable that only this launcher sets.
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
  const char* job;  // Those of these variables that are set make the job's id.
  bool names_job_over_pmi = false;
};

constexpr std::string_view kPals = "pals";

// Innermost first: an mpirun inside an allocation passes on the batch system's variables, which are not the rank's.
constexpr std::array<KnownLauncher, 6> kKnownLaunchers{{
    // Open MPI 4's namespace is a 16-bit hash of host and pid, so its random transport key is added.
    {"open-mpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE", "PMIX_NAMESPACE OMPI_MCA_ess_base_jobid OMPI_MCA_orte_precondition_transports"},
    {"hydra", "MPI_LOCALNRANKS", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "I_MPI_HYDRA_UUID",
     true},
    {"flux", "FLUX_TASK_RANK", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID", "",
     "FLUX_JOB_ID_PATH FLUX_JOB_ID"},
    {"pals", "PALS_RANKID", "PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_APID"},
    {"slurm", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID",
     "SLURM_STEP_TASKS_PER_NODE", "SLURM_JOB_ID SLURM_STEP_ID SLURM_RESTART_COUNT"},
    {"other", "PMI_FD", "PMI_RANK", "PMI_SIZE", "", "", "PMI_JOBID", true},
}};

// Slurm writes "32(x4),16" for all nodes. The first stands in for ours, since it only sizes margins.
int leading_number(const std::string& text) {
  return parse_integer<int>(text.substr(0, text.find_first_of("(,"))).value_or(1);
}

// PALS gives the job's size only in a file, whose header has it at the same place in formats 1 to 5.
std::optional<int> size_in_apinfo(const Environment& environment) {
  constexpr uint64_t kOffset = 80;
  const Fd file(open(environment.get("PALS_APINFO").value_or("").c_str(), O_RDONLY | O_CLOEXEC));
  int32_t size = 0;
  return pread(file.get(), &size, sizeof size, kOffset) == sizeof size ? std::optional(size) : std::nullopt;
}

// Slurm's plugin cray_shasta sets those of PALS's variables that Cray's MPI reads.
bool is_imitated_by_slurm(const KnownLauncher& known, const Environment& environment) {
  return known.name == kPals && !environment.has(known.local_size) && environment.has("SLURM_STEP_NUM_TASKS");
}

Placement read_placement(const KnownLauncher& known, const Environment& environment) {
  const auto rank = environment.get_integer(known.rank);
  auto size = environment.get_integer(known.size);
  if (!size && known.name == kPals) size = size_in_apinfo(environment);
  if (!rank || !size || *rank < 0 || *rank >= *size || *size > kMaxRanks) {
    throw Error("{} is set, but {} and {} do not give a rank among at most {}; unset it if no launcher started this",
                known.mark, known.rank, known.size, kMaxRanks);
  }
  std::vector<std::string> job;
  for (const std::string_view name : split(known.job, ' ')) {
    if (const auto value = environment.get(name)) job.push_back(*value);
  }
  return {.launcher = known.name,
          .job_id = join(job, "."),
          .rank = *rank,
          .size = *size,
          .local_rank = std::max(environment.get_integer(known.local_rank).value_or(0), 0),
          .local_size = leading_number(environment.get(known.local_size).value_or(""))};
}

}  // namespace

Placement find_placement(const Environment& environment, const std::function<std::string()>& ask_job_name) {
  Placement placement;
  for (const KnownLauncher& known : kKnownLaunchers) {
    if (!environment.has(known.mark) || (known.names_job_over_pmi && !ask_job_name)) continue;
    if (is_imitated_by_slurm(known, environment)) continue;
    placement = read_placement(known, environment);
    if (placement.size == 1) break;
    if (placement.job_id.empty() && known.names_job_over_pmi) placement.job_id = ask_job_name();
    if (placement.job_id.empty()) {
      throw Error("{} is set, but {} is not, so jobs cannot be told apart; set it", known.mark,
                  split(known.job, ' ').front());
    }
    return placement;
  }
  // One rank needs no agreement, and an interactive shell under srun runs many jobs with the same variables.
  placement.job_id = fmt::format("{}.{}.{}", host_name(), getpid(), wall_clock_ns());
  return placement;
}

}  // namespace mpirr::launcher
