#include "rerun/rerun.h"

#include "cli/command.h"

namespace mpirr::cli {
namespace {

int run_rerun(Options& options) {
  const auto& directory = options.value("DIR", "", "The recording (default: the newest in this directory)");
  options.parse();
  return rerun::rerun({directory});
}

const Registration kRerun({run_rerun, 2, "rerun", "Run the whole job again, the same way; put it after mpirun or srun",
                           "  mpirun -np 4 mpirr rerun rec"});

}  // namespace
}  // namespace mpirr::cli
