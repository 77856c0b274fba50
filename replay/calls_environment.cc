#include "replay/calls_environment.h"

#include <algorithm>
#include <array>

#include "base/files.h"
#include "base/installation.h"
#include "base/text.h"
#include "journal/settings.h"

namespace mpirr::replay {
namespace {

// What launchers set, and the user's choice of transports, which this machine may lack.
constexpr std::array<std::string_view, 22> kJobPrefixes = {
    "PMI_",           "PMIX_",          "HYDRA_", "HYDI_", "MPI_LOCAL", "OMPI_", "ORTE_", "PRTE_", "I_MPI_",
    "MPIR_CVAR_CH4_", "MPIR_CVAR_CH3_", "MV2_",   "MVP_",  "SLURM_",    "FLUX_", "PALS_", "UCX_",  "FI_",
    "PSM2_",          "PSM3_",          "JSM_",   "ALPS_"};

// These say where a library's parts are, or which of them it uses.
constexpr std::array<std::string_view, 6> kInstallationPrefixes = {"I_MPI_ROOT=",
                                                                   "FI_PROVIDER_PATH=",
                                                                   "UCX_MODULE_DIR=",
                                                                   "PMIX_INSTALL_PREFIX=",
                                                                   "OMPI_MCA_mca_base_component_path=",
                                                                   "MPIR_CVAR_CH4_NETMOD="};

constexpr std::array<std::pair<std::string_view, std::string_view>, 13> kSingletonSettings = {{
    {"UCX_TLS", "self"},
    {"UCX_MEM_EVENTS", "no"},             // UCX 1.13's hooks on munmap and madvise crash under ThreadSanitizer.
    {"UCX_LOG_LEVEL", "error"},           // UCX logs to standard output.
    {"HWLOC_COMPONENTS", "-gl,-opencl"},  // They look for an X server and for GPUs.
    {"FI_PROVIDER", "tcp"},
    {"FI_TCP_IFACE", "lo"},
    {"I_MPI_FABRICS", "shm"},
    {"I_MPI_PIN", "off"},
    {"OMPI_MCA_ess_singleton_isolated", "1"},  // Or Open MPI 4 forks a daemon.
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self"},
    {"OMPI_MCA_osc", "^ucx"},
    {"PMIX_MCA_gds", "hash"},
}};

constexpr std::array<std::string_view, 11> kToolPrefixes = {
    "PATH=", "HOME=", "TERM=", "VALGRIND_", "HEAPTRACK_", "PERF_", "ASAN_", "LSAN_", "UBSAN_", "TSAN_", "MSAN_"};

// The rank may be started in another directory than the recorded one.
void rewrite_library_list(Environment& environment, std::string_view name, const fs::path& directory) {
  std::string list = environment.get(name).value_or("");
  const bool holds_files = name != "LD_LIBRARY_PATH";
  if (holds_files) std::ranges::replace(list, ' ', ':');
  std::vector<std::string> kept;
  for (const std::string_view item : split(list, ':')) {
    if (holds_files && is_recorders_library(item)) continue;
    const bool is_searched_for = item.starts_with('$') || (holds_files && !contains(item, "/"));
    kept.emplace_back(is_searched_for ? fs::path(item) : directory / item);
  }
  environment.unset(name);
  if (!kept.empty()) environment.set(name, join(kept, ":"));
}

}  // namespace

Environment replay_environment(const format::ProcessImage& process) {
  Environment environment(process.environment);
  environment.unset("RUNNING_UNDER_RR");
  for (const char* list : {"LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH"}) {
    rewrite_library_list(environment, list, process.directory);
  }
  // libgomp counts its CPUs in a constructor, before the journal can answer.
  if (!environment.has("OMP_NUM_THREADS") && !process.cpus.empty()) {
    environment.set("OMP_NUM_THREADS", std::to_string(process.cpus.size()));
  }
  return environment;
}

bool belongs_to_job(std::string_view entry) { return starts_with_any(entry, kJobPrefixes) && !locates_mpi(entry); }

bool locates_mpi(std::string_view entry) { return starts_with_any(entry, kInstallationPrefixes); }

void make_singleton(Environment& environment) {
  environment.unset_if(belongs_to_job);
  for (const auto& [name, value] : kSingletonSettings) environment.set(name, value);
  for (const std::string_view name : journal::kGpuChoices) {
    const std::optional<std::string> here = Environment::current().get(name);
    here ? environment.set(name, *here) : environment.unset(name);
  }
}

void add_tool_settings(Environment& environment) {
  const Environment own = Environment::current();
  for (const std::string_view entry : own.entries()) {
    const size_t equals = entry.find('=');
    if (equals == std::string_view::npos || !starts_with_any(entry, kToolPrefixes)) continue;
    environment.set(entry.substr(0, equals), entry.substr(equals + 1));
  }
  if (const auto directories = own.get("LD_LIBRARY_PATH")) {
    const auto recorded = environment.get("LD_LIBRARY_PATH");
    environment.set("LD_LIBRARY_PATH", recorded ? *recorded + ':' + *directories : *directories);
  }
  journal::allow_preload_before_sanitizer(environment);
}

}  // namespace mpirr::replay
