#include <cstdio>

#include "base/error.h"
#include "cli/command.h"
#include "cli/json_output.h"
#include "doctor/checks.h"

namespace mpirr::cli {
namespace {

int run_doctor(Options& options) {
  const bool& as_json = options.flag("--json", "Print JSON");
  const auto& output = options.value("-o,--output", "DIR", "Where the job will be recorded (default: here)");
  options.parse();
  fs::path directory = fs::current_path() / output.value_or("");
  while (!fs::exists(quiet_status(directory)) || (directory.filename().empty() && directory.has_relative_path()))
    directory = directory.parent_path();

  Json checks = Json::array();
  bool has_fault = false;
  for (const auto check : {doctor::check_node, doctor::check_mpis}) {
    for (const auto& [subject, health, text, remedy] : check(directory)) {
      has_fault |= health == doctor::Health::Fault;
      checks.push_back({{"subject", subject}, {"health", health_name(health)}, {"text", text}, {"remedy", remedy}});
      if (as_json) continue;
      fmt::print("{:<8} {:<9} {}\n", health_name(health), subject, text);
      if (!remedy.empty()) fmt::print("{:<18} remedy: {}\n", "", remedy);
      fflush(stdout);
    }
  }
  if (as_json) print_json({{"ok", !has_fault}, {"checks", checks}});
  return has_fault ? kFailureStatus : 0;
}

const Registration kDoctor({run_doctor, 12, "doctor",
                            "Try what mpirr needs of this node, and say how to mend what fails",
                            "  mpirr doctor\n"
                            "  srun -n 1 mpirr doctor -o /scratch/rec --json"});

}  // namespace
}  // namespace mpirr::cli
