// The PMI proxy of one running rank.
#pragma once

#include <optional>

#include "launcher/plan.h"
#include "pmi_proxy/launcher_link.h"
#include "pmi_proxy/relay.h"
#include "pmi_proxy/session.h"
#include "recording/transcript.h"

namespace mpirr::launcher {

class RankProxy {
 public:
  RankProxy(const Plan& plan, pmi::LauncherLink& link);

  // Gives the rank its socket under the number that the launcher's has.
  Redirect rank_socket() const { return {sockets_.write_end.get(), link_.fd()}; }

  // Call it once the rank has its socket.
  void start();

  // Readable when the rank has asked for an abort or the launcher has hung up; -1 after stop().
  int event_fd() const { return stopped_ ? -1 : session_->finished_fd(); }

  // After it, the relay can be read.
  const pmi::Relay& stop();

  // Closes the rank's socket, after stop().
  void hang_up() { session_->hang_up(); }

  // Why the transcript lacks some of the exchange, if it does.
  std::optional<std::string> transcript_loss();

  // Has the launcher end the job with that status, unless the rank has already taken its leave.
  void abort_job(int status);

 private:
  pmi::LauncherLink& link_;
  std::optional<recording::TranscriptWriter> transcript_;
  pmi::Relay relay_;
  Channel sockets_ = make_socket_pair();
  std::optional<pmi::Session> session_;
  bool stopped_ = false;
  bool aborted_ = false;
};

}  // namespace mpirr::launcher
