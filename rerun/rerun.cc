#include "rerun/rerun.h"

#include <sys/stat.h>

#include "base/error.h"
#include "launcher/placement.h"
#include "pmi_proxy/launcher_link.h"
#include "replay/calls_environment.h"
#include "replay/calls_replay.h"
#include "rerun/planner.h"

namespace mpirr::rerun {

int rerun(const RerunRequest& request) {
  Environment live = Environment::current();
  std::optional<pmi::LauncherLink> link = pmi::LauncherLink::open(live);
  const launcher::Placement placement =
      launcher::find_placement(live, link ? std::function([&] { return link->ask_job_name(); }) : nullptr);
  const recording::Recording recording(request.recording ? *request.recording : recording::Recording::newest_in("."));
  const recording::RecordedRank rank = recording.rank(placement.rank);
  const fs::path shared =
      fs::canonical(rank.directory.parent_path()) / ("rerun-" + recording::checksum_of(placement.job_id).substr(0, 10));
  mkdir(shared.c_str(), S_IRWXU);
  const auto adapt = [&](Environment& environment, const fs::path&) {
    environment.unset_if(replay::belongs_to_job);
    for (const std::string& entry : live.entries()) {
      const size_t equals = entry.find('=');
      if (replay::belongs_to_job(entry)) environment.set(entry.substr(0, equals), entry.substr(equals + 1));
    }
  };
  replay::CallsReplay replay(rank, {}, replay::CallsStarter::Supervisor, replay::LiveJob{adapt, placement.rank == 0});
  journal::Settings& settings = replay.settings();
  settings.plan = settings.scratch + "/plan";
  settings.job_scratch = shared;
  settings.isolated = false;
  make_plan(replay.journal(), settings.plan);
  settings.encode(replay.launch().environment);
  if (link) replay.launch().redirects.push_back({link->fd(), link->fd()});
  const replay::CallsVerdict verdict = replay.judge(replay.run(replay::CallsOutput::Shown));
  if (!verdict.message.empty()) say("rank {}: {}", placement.rank, verdict.message);
  if (verdict.differences > 0) say("rank {}: {}", placement.rank, replay.sum_up_differences(verdict));
  return verdict.status;
}

}  // namespace mpirr::rerun
