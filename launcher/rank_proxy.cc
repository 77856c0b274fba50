#include "launcher/rank_proxy.h"

#include "base/quantities.h"
#include "launcher/job_end.h"
#include "pmi_proxy/vocabulary.h"

namespace mpirr::launcher {

RankProxy::RankProxy(const Plan& plan, pmi::LauncherLink& link)
    : link_(link),
      relay_(plan.isolated ? std::optional(pmi::isolated_node_map(plan.placement.size)) : std::nullopt,
             [this](recording::TranscriptEntry::From from, const std::string& message) {
               if (transcript_) transcript_->append({from, wall_clock_ns(), message});
             }) {
  if (plan.is_recorded()) transcript_.emplace(plan.rank_directory);
}

void RankProxy::start() {
  sockets_.write_end.close();
  session_.emplace(relay_, std::move(sockets_.read_end), duplicate(link_.fd()));
}

const pmi::Relay& RankProxy::stop() {
  if (!std::exchange(stopped_, true)) session_->stop();
  return relay_;
}

std::optional<std::string> RankProxy::transcript_loss() {
  if (const auto& fault = stop().fault()) return "stopped recording PMI, since " + *fault;
  if (transcript_ && !transcript_->is_whole())
    return "stopped recording PMI, since its transcript could not be written";
  return std::nullopt;
}

void RankProxy::abort_job(int status) {
  if (!stop().rank_has_finalized() && !std::exchange(aborted_, true)) launcher::abort_job(link_, status);
}

}  // namespace mpirr::launcher
