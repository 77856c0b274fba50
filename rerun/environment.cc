#include "rerun/environment.h"

#include <fmt/core.h>

#include <array>
#include <set>

#include "base/text.h"
#include "replay/calls_environment.h"

namespace mpirr::rerun {
namespace {

// Besides what a replay drops, since it has no job.
constexpr std::array<std::string_view, 17> kLivePrefixes = {"MPIR_",
                                                            "MPICH_",
                                                            "MPIEXEC_",
                                                            "MPIRR_",
                                                            "SLURMD_",
                                                            "SRUN_",
                                                            "PBS_",
                                                            "LSB_",
                                                            "SLINGSHOT_",
                                                            "HWLOC_",
                                                            "HCOLL_",
                                                            "UCC_",
                                                            "HFI_",
                                                            "TMPDIR=",
                                                            "XDG_RUNTIME_DIR=",
                                                            "HOSTNAME=",
                                                            "CUDA_VISIBLE_DEVICES="};

// These say where the recorded library is, or which part of it ran. The user need not set them again.
constexpr std::array<std::string_view, 2> kLastingPrefixes = {"OPAL_", "MPIR_CVAR_CH4_NETMOD="};

constexpr std::array<std::string_view, 13> kTuningPrefixes = {
    "MPIR_CVAR_",    "MPICH_",       "UCX_",          "FI_",          "MV2_",         "MVP_",        "I_MPI_ADJUST_",
    "I_MPI_FABRICS", "OMPI_MCA_btl", "OMPI_MCA_coll", "OMPI_MCA_mtl", "OMPI_MCA_osc", "OMPI_MCA_pml"};

bool is_of_job(std::string_view entry) {
  return replay::belongs_to_job(entry) || starts_with_any(entry, kLivePrefixes);
}

}  // namespace

void join_live_job(Environment& recorded, const Environment& live) {
  recorded.unset_if(
      [](std::string_view entry) { return is_of_job(entry) && !starts_with_any(entry, kLastingPrefixes); });
  for (const std::string_view entry : live.entries()) {
    std::string_view value = entry;
    const std::string_view name = take_word(value, '=');
    if (is_of_job(entry) || starts_with_any(entry, kLastingPrefixes) || replay::locates_mpi(entry))
      recorded.set(name, value);
  }
  // Other hosts may keep the libraries elsewhere.
  const auto directories = live.get("LD_LIBRARY_PATH");
  const auto own = recorded.get("LD_LIBRARY_PATH");
  if (directories && directories != own)
    recorded.set("LD_LIBRARY_PATH", own ? *own + ':' + *directories : *directories);
}

std::vector<std::string> changed_settings(const Environment& recorded, const Environment& now) {
  std::set<std::string_view> names;
  for (const Environment* environment : {&recorded, &now}) {
    for (std::string_view entry : environment->entries()) {
      if (starts_with_any(entry, kTuningPrefixes)) names.insert(take_word(entry, '='));
    }
  }
  std::vector<std::string> changed;
  for (const std::string_view name : names) {
    if (recorded.get(name) == now.get(name) || name.ends_with("_HOSTNAME")) continue;
    changed.push_back(printable(fmt::format("{} was {} and is {}", name, recorded.get(name).value_or("unset"),
                                            now.get(name).value_or("unset"))));
  }
  return changed;
}

}  // namespace mpirr::rerun
