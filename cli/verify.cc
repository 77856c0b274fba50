#include "replay/verify.h"

#include <unistd.h>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "cli/recording_options.h"
#include "launcher/placement.h"
#include "pmi_proxy/launcher_link.h"

namespace mpirr::cli {
namespace {

launcher::Placement own_placement() {
  Environment environment = Environment::current();
  // The shell of `srun --pty` has the variables of task 0, and no other task does the rest.
  if (environment.has("SLURM_PTY_PORT") && !environment.has("MPI_LOCALNRANKS") &&
      !environment.has("OMPI_COMM_WORLD_RANK"))
    return {};
  std::optional<pmi::LauncherLink> link = pmi::LauncherLink::open(environment);
  if (link) link->finalize_if_used();
  return launcher::find_placement(environment, link ? std::function([] { return std::string("verify"); }) : nullptr);
}

class Verify : public Command {
 public:
  void declare(Options& options) override {
    recording_.declare(options);
    ranks_.declare(options);
    engine_.declare(options);
  }

  int run() override {
    replay::ReplayRequest request;
    request.engine = engine_.choice();
    const launcher::Placement placement = own_placement();
    const recording::Recording recording = recording_.open();
    const std::vector<int> chosen = ranks_.choose(recording);
    std::vector<int> share;
    for (size_t i = placement.rank; i < chosen.size(); i += placement.size) share.push_back(chosen[i]);

    if (placement.rank == 0 && std::ssize(recording.ranks()) < recording.job().size) {
      say("the recording holds only {} of the job's {} ranks", recording.ranks().size(), recording.job().size);
    }
    if (placement.size > 1 && placement.rank == 0) say("{} tasks share the {} ranks", placement.size, chosen.size());

    // A launcher has been told how many to run on each node.
    const size_t parallel = placement.size > 1 ? 1 : allowed_cpus().size();
    size_t failures = 0;
    replay::verify_ranks(recording, share, request, parallel, [&](const replay::Verdict& verdict) {
      failures += verdict.matches ? 0 : 1;
      write_all(STDOUT_FILENO, fmt::format("rank {} {}: {}\n", verdict.rank, verdict.matches ? "matches" : "FAILS",
                                           printable(verdict.text)));
    });
    if (failures > 0) throw Error("{} of {} ranks did not replay as recorded", failures, share.size());
    return 0;
  }

 private:
  RecordingOption recording_;
  RankListOption ranks_;
  EngineOption engine_;
};

const Registration<Verify> kVerify({6, "verify",
                                    "Replay ranks and compare them with the recording; 0 only if all match",
                                    "  mpirr verify rec\n"
                                    "  srun -n 64 mpirr verify rec     each task takes its share of the ranks"});

}  // namespace
}  // namespace mpirr::cli
