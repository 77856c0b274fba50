#include "replay/replay.h"

#include "base/error.h"
#include "base/text.h"
#include "recording/shared_memory.h"
#include "replay/calls_replay.h"
#include "replay/prospects.h"
#include "replay/rr_replay.h"
#include "replay/startup.h"

namespace mpirr::replay {
namespace {

using recording::Engine;

const char* option_that_needs_calls(const ReplayRequest& request) {
  if (request.startup) return "--startup";
  if (request.under) return "--under";
  if (request.executable) return "--exe";
  return request.keep_files ? "--keep-files" : nullptr;
}

void refuse_shared_memory(const recording::RecordedRank& rank, Engine engine) {
  const std::vector<std::string> shared = recording::SharedMemoryIndex().find(rank);
  const std::vector<std::string> own = recording::only_the_programs(rank, shared);
  const bool journal_would_do = own.empty() && rank.start.engine == Engine::Rr;
  if (shared.empty() || (engine == Engine::Calls && journal_would_do)) return;
  throw Error("rank {} cannot be replayed: it {}, and what came that way is not in the recording; {}", rank.start.rank,
              printable(join(own.empty() ? shared : own, ", and ")),
              journal_would_do ? "try --engine calls" : "pass such data through MPI calls or plain reads");
}

Engine engine_for(const recording::RecordedRank& rank, const ReplayRequest& request) {
  const char* option = option_that_needs_calls(request);
  if (option != nullptr && request.engine == Engine::Rr) {
    throw Error("{} runs the program again, which rr does not; leave out --engine rr", option);
  }
  if (option != nullptr || request.engine == Engine::Calls) return Engine::Calls;
  const std::optional<std::string> obstacle = rr_obstacle(rank);
  if (obstacle && request.engine)
    throw Error("rr cannot replay rank {}: {}{}", rank.start.rank, *obstacle, suggest_calls(rank));
  const std::optional<std::string> reason = request.engine ? std::nullopt : reason_against_rr(rank);
  if (!reason) return Engine::Rr;
  if (rank.start.engine == Engine::Rr) {
    say("using the call journal, since rr cannot replay rank {}: {}", rank.start.rank, *reason);
  }
  return Engine::Calls;
}

}  // namespace

std::optional<std::string> reason_against_rr(const recording::RecordedRank& rank) {
  if (auto obstacle = rr_obstacle(rank)) return obstacle;
  const int signal = is_cut_short(rank) && !calls_obstacle(rank) ? final_outside_signal(rank) : 0;
  if (signal == 0) return std::nullopt;
  return fmt::format("its trace is cut before the {} that ended it", signal_name(signal));
}

void require_data(const recording::RecordedRank& rank, const ReplayRequest& request) {
  if (rank.start.engine != Engine::Order || request.startup || !rank.journal_path()) return;
  throw Error("{}", explain_missing_data(rank, {}, request.engine == Engine::Rr ? " --engine rr" : ""));
}

void warn_of_missing_data(const recording::RecordedRank& rank, Engine engine) {
  if (engine == Engine::Calls && recording::dataless_from(rank))
    say("warning: the replay will stop early: {}", explain_missing_data(rank));
}

Engine choose_engine(const recording::RecordedRank& rank, const ReplayRequest& request) {
  require_data(rank, request);
  const Engine engine = engine_for(rank, request);
  if (!request.startup) refuse_shared_memory(rank, engine);
  return engine;
}

int replay_rank(const recording::RecordedRank& rank, const ReplayRequest& request) {
  if (choose_engine(rank, request) == Engine::Rr) return replay_with_rr(rank);
  if (request.startup) return replay_startup(rank, request);
  warn_of_missing_data(rank, Engine::Calls);
  return replay_with_calls(rank, request);
}

}  // namespace mpirr::replay
