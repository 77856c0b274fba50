#include <unistd.h>

#include <set>

#include "base/error.h"
#include "base/installation.h"
#include "base/janitor.h"
#include "base/process.h"
#include "base/text.h"
#include "doctor/checks.h"
#include "rr/recorder.h"

namespace mpirr::doctor {
namespace {

constexpr std::chrono::minutes kJobLimit{2};

struct TrialJob {
  Launch launcher;                   // Up to the program.
  std::vector<std::string> program;  // With the libraries that it may load.
};

TrialJob plan_trial(const fs::path& launcher) {
  const std::string version = run_captured({.arguments = {launcher, "--version"}}, kJobLimit).output;
  const bool is_open_mpi = contains(version, "Open MPI") || contains(version, "OpenRTE");
  TrialJob job{.launcher = {.arguments = {launcher, "-n", "2"}}, .program = {installed_part("mpirr-mpi-trial")}};
  std::vector<std::string>& words = job.launcher.arguments;
  std::vector<std::string> names{"libmpi.so.40"};
  // Inside an allocation the launcher would use other nodes, which do not see a directory of this one.
  if (is_open_mpi) {
    words.insert(words.end(), {"--host", "localhost:2", "--oversubscribe", "--allow-run-as-root"});
  } else if (const std::optional<std::string> cray = Environment::current().get("CRAY_MPICH_DIR")) {
    // PALS has none of Hydra's options. Cray names the library after the compiler, as in libmpi_gnu_123.so.12.
    words.insert(words.end(), {"--ppn", "2"});
    names = {*cray + "/lib/libmpi.so", *cray + "/lib/libmpich.so", *cray + "/lib-abi-mpich/libmpi.so.12"};
  } else {
    words.insert(words.end(), {"-launcher", "fork", "-hosts", "localhost"});
    names = {"libmpi.so.12", "libmpi.so.0", "libmpich.so.12"};
  }
  for (const std::string& name : names) job.program.push_back(launcher.parent_path().parent_path() / "lib" / name);
  job.program.insert(job.program.end(), names.begin(), names.end());
  return job;
}

// Empty if it worked.
std::string failure_of(const Launch& launch) {
  const Captured run = run_captured(launch, kJobLimit);
  if (run.succeeded()) return "";
  if (!run.ending) return "it hung";
  for (const std::string_view line : split(run.output, '\n')) {
    if (!line.starts_with("mpirr: recording") && !line.starts_with("--")) return printable(trim(line));
  }
  return run.ending->describe();
}

std::string failure_of(const TrialJob& job, const std::vector<std::string>& recorder) {
  Launch launch = job.launcher;
  launch.arguments.insert(launch.arguments.end(), recorder.begin(), recorder.end());
  launch.arguments.insert(launch.arguments.end(), job.program.begin(), job.program.end());
  return failure_of(launch);
}

bool can_make_directory_in(const fs::path& parent) try {
  const TemporaryDirectory trial(parent);
  return true;
} catch (const Error&) {
  return false;
}

Finding check_mpi(const fs::path& launcher, const std::vector<std::string>& engines, const fs::path& parent) {
  const TrialJob job = plan_trial(launcher);
  for (const std::string& engine : engines) {
    // The check of the disk tells of one that takes no recording.
    const TemporaryDirectory scratch(can_make_directory_in(parent) ? parent : fs::path());
    const std::string recording = scratch.path() / "rec";
    std::string failure = failure_of(job, {own_executable(), "record", "--engine", engine, "-o", recording});
    if (failure.empty())
      failure = failure_of({.arguments = {own_executable(), "verify", "--engine", engine, recording}});
    if (failure.empty()) continue;
    if (const std::string native = failure_of(job, {}); !native.empty()) {
      return {"mpi", Health::Fault,
              fmt::format("{} cannot run 2 ranks even without mpirr: {}", launcher.string(), native),
              "load this MPI's module, or mend its installation"};
    }
    return {"mpi", Health::Fault, fmt::format("{} fails with --engine {}: {}", launcher.string(), engine, failure),
            "use the other engine, and report this with the output of mpirr doctor --json"};
  }
  return {"mpi", Health::Good,
          fmt::format("{} records and replays 2 ranks with {}", launcher.string(), join(engines, " and "))};
}

}  // namespace

std::vector<Finding> check_mpis(const fs::path& directory) {
  // If it is read-only, the check of the disk has said so.
  const fs::path parent = access(directory.c_str(), W_OK) == 0 ? directory : fs::temp_directory_path();
  std::vector<std::string> engines{"calls"};
  if (rr::probe().recorder) engines.emplace_back("rr");
  std::vector<Finding> findings;
  std::set<fs::path> tried;
  for (const char* name : {"mpiexec", "mpiexec.mpich", "mpiexec.openmpi"}) {
    const std::optional<fs::path> launcher = find_program(name);
    if (launcher && tried.insert(fs::canonical(*launcher)).second)
      findings.push_back(check_mpi(*launcher, engines, parent));
  }
  if (findings.empty()) {
    return {{"mpi", Health::Limited, "no mpiexec in PATH, so no job was tried",
             "load an MPI's module, unless jobs start with srun"}};
  }
  return findings;
}

}  // namespace mpirr::doctor
