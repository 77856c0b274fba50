#include "replay/startup.h"

#include <atomic>

#include "base/error.h"
#include "base/text.h"
#include "pmi_proxy/server.h"
#include "pmi_proxy/session.h"
#include "replay/calls_replay.h"
#include "replay/prospects.h"

namespace mpirr::replay {
namespace {

using Clock = std::chrono::steady_clock;
using Reason = pmi::Server::Stop::Reason;

// A library may wait for a peer to call first, or to write to shared memory, which no system call shows.
constexpr std::chrono::seconds kStartupPatience{20};
constexpr int kToolPatienceFactor = 5;

// The launcher's number for it is of no matter to the library.
constexpr int kStartupSocket = 200;

recording::Transcript transcript_to_serve(const recording::RecordedRank& rank) {
  if (rank.start.protocol == "pmix") {
    throw Error("rank {} started through PMIx, which mpirr does not record; leave out --startup", rank.start.rank);
  }
  recording::Transcript transcript = recording::read_transcript(rank);
  if (transcript.empty()) throw Error("rank {} never spoke PMI to a launcher; leave out --startup", rank.start.rank);
  return transcript;
}

void list_exchange(const pmi::Message& request, const std::vector<pmi::Message>& replies) {
  std::vector<std::string> answers;
  answers.reserve(replies.size());
  for (const pmi::Message& reply : replies) answers.push_back(reply.describe());
  say("served {} -> {}", request.describe(), join(answers, "; "));
}

int conclude_at(const pmi::Server::Stop& stop, const recording::RecordedRank& rank) {
  if (stop.reason == Reason::Departure) {
    const bool was_isolated = rank.start.engine == recording::Engine::Rr;
    throw Error("{}{}", stop.text,
                was_isolated ? "" : "; a rank recorded without rr may need its peers' shared memory to start");
  }
  say("rank {}: {}", rank.start.rank, stop.text);
  return stop.reason == Reason::Abort ? rank.ending().status() : 0;
}

}  // namespace

int replay_startup(const recording::RecordedRank& rank, const ReplayRequest& request) {
  std::atomic<Clock::time_point> last_request = Clock::time_point::max();
  pmi::Server server(transcript_to_serve(rank), [&](const pmi::Message& asked, const auto& replies) {
    list_exchange(asked, replies);
    last_request = Clock::now();
  });

  CallsReplay replay(rank, request);
  Channel sockets = make_socket_pair();
  Launch& launch = replay.launch();
  launch.redirects.push_back({sockets.write_end.get(), kStartupSocket});
  launch.environment.set("PMI_FD", std::to_string(kStartupSocket));
  launch.environment.set("PMI_RANK", std::to_string(rank.start.rank));
  launch.environment.set("PMI_SIZE", std::to_string(rank.start.size));
  // hwloc 2.9 looks for GPUs by calling the X server, which would pass for a peer.
  launch.environment.set("HWLOC_COMPONENTS", "-gl");

  pmi::Session session(server, std::move(sockets.read_end), Fd());
  const auto patience = kStartupPatience * (request.under ? kToolPatienceFactor : 1);
  bool is_waiting = false;
  const CallsOutcome outcome = replay.run(CallsOutput::Shown, [&] {
    const journal::ReplayProgress progress = replay.progress();
    const bool is_starting = progress.served_calls == 0 || progress.is_starting_library != 0;
    is_waiting = is_waiting || (is_starting && Clock::now() - patience > last_request.load());
    return is_waiting || wait_readable(session.finished_fd(), {});
  });
  session.stop();
  replay.keep_files();

  if (const auto& stop = server.stop()) return conclude_at(*stop, rank);
  if (is_waiting) {
    say("rank {}: stopped in MPI_Init, which has asked for nothing in {} s and so waits for a peer", rank.start.rank,
        patience.count());
    return 0;
  }
  const CallsVerdict verdict = replay.judge(outcome);
  if (verdict.stop == journal::StopReason::kNoData && rank.start.engine == recording::Engine::Order) {
    say("stopped after MPI_Init: {}", explain_missing_data(rank));
    return 0;
  }
  if (!verdict.message.empty()) say("rank {}: {}", rank.start.rank, verdict.message);
  return verdict.status;
}

}  // namespace mpirr::replay
