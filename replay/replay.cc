#include "replay/replay.h"

#include "base/error.h"
#include "replay/calls_replay.h"
#include "replay/rr_replay.h"

namespace mpirr::replay {
namespace {

using recording::Engine;

const char* option_that_needs_calls(const ReplayRequest& request) {
  if (request.startup) return "--startup";
  if (request.under) return "--under";
  if (request.executable) return "--exe";
  return request.keep_files ? "--keep-files" : nullptr;
}

}  // namespace

Engine choose_engine(const recording::RecordedRank& rank, const ReplayRequest& request) {
  const char* option = option_that_needs_calls(request);
  if (option != nullptr && request.engine == Engine::Rr) {
    throw Error("{} runs the program again, which rr does not; leave out --engine rr", option);
  }
  if (option != nullptr || request.engine == Engine::Calls) return Engine::Calls;
  const std::optional<std::string> obstacle = rr_obstacle(rank);
  if (!obstacle) return Engine::Rr;
  if (request.engine) throw Error("rr cannot replay rank {}: {}; try --engine calls", rank.start.rank, *obstacle);
  if (rank.start.engine == Engine::Rr) {
    say("using the call journal, since rr cannot replay rank {}: {}", rank.start.rank, *obstacle);
  }
  return Engine::Calls;
}

int replay_rank(const recording::RecordedRank& rank, const ReplayRequest& request) {
  if (choose_engine(rank, request) == Engine::Rr) return replay_with_rr(rank);
  return replay_with_calls(rank, request);
}

}  // namespace mpirr::replay
