#include "rerun/rerun.h"

#include "base/error.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "cli/command.h"
#include "format/layout.h"
#include "pack/unpacked.h"
#include "recording/recording.h"

namespace mpirr::cli {
namespace {

void check_combination(const rerun::RerunRequest& request, const std::optional<std::string>& engine) {
  if (request.output && request.output->empty())
    throw Error("the directory after -o is empty; name one, or leave -o out");
  if (engine && engine != "calls" && engine != "rr")
    throw Error("a rerun records the chosen ranks with calls or rr, and not with {}", shell_quote(*engine));
  if (engine && !request.output) throw Error("--engine is that of a new recording; add -o NEW");
  if (request.ranks && !request.output && !request.under && !request.holds)
    throw Error("a rerun runs all ranks, and --ranks chooses those to record or to wrap; add -o NEW or --under TOOL");
  if (engine == "rr" && request.under) throw Error("rr cannot record a tool; leave out --under or --engine rr");
}

rerun::RerunRequest read_rerun_request(Options& options) {
  const auto& directory = options.value("DIR", "", "The recording, or a pack (default: the newest in this directory)");
  const auto& ranks = options.value("-r,--ranks", "LIST", "The ranks for -o and --under, such as 0,2-5 (default: all)");
  const auto& output = options.value("-o,--output", "NEW", "Record those in full, and the others as order");
  const auto& engine = options.value("--engine", "calls|rr", "For the ranks that -o records in full (default: calls)");
  const auto& under = options.value("--under", "'TOOL ARGS'", "Run those under valgrind, gdbserver or a profiler");
  const auto& executable = options.value("--exe", "PATH", "Run this rebuilt program or edited script on all ranks");
  const auto& keep_files = options.value("--keep-files", "DIR", "Keep the files that the job writes");
  const bool& holds = options.flag("--hold", "Leave a job that hung waiting at its recorded end, to attach to");
  options.parse();

  rerun::RerunRequest request{.output = output,
                              .under = under,
                              .executable = executable,
                              .keep_files = keep_files,
                              .holds = holds,
                              .unpack = pack::unpack};
  if (ranks) request.ranks = parse_rank_list(*ranks);
  check_combination(request, engine);
  if (engine) request.engine = recording::parse_engine(*engine);
  request.recording = directory ? fs::path(*directory) : recording::Recording::newest_in(".");
  if (fs::exists(quiet_status(request.recording / format::kStartName)))  // One rank's directory.
    request.recording = fs::canonical(request.recording).parent_path();
  // Opening it throws why it is not there.
  if (!fs::exists(quiet_status(request.recording))) recording::Recording{request.recording};
  return request;
}

int run_rerun(Options& options) {
  return rerun::rerun([&] { return read_rerun_request(options); });
}

const Registration kRerun({run_rerun, 2, "rerun", "Run the whole job again, the same way; put it after mpirun or srun",
                           "  mpirun -np 4 mpirr rerun rec\n"
                           "  srun -n 512 mpirr rerun rec --ranks 17 -o full\n"
                           "  mpirun -np 4 mpirr rerun rec --ranks 2 --under valgrind\n"
                           "  mpirun -np 4 mpirr rerun rec --exe ./app-with-prints"});

}  // namespace
}  // namespace mpirr::cli
