#include "launcher/abort_order.h"

#include <array>
#include <csignal>
#include <map>
#include <thread>

#include "base/error.h"
#include "format/layout.h"
#include "recording/manifest.h"

namespace mpirr::launcher {
namespace {

constexpr std::chrono::seconds kLongestPeerClosing(10);

// Returns their keepers, by their directories.
// Ranks that cannot be reached would run on meanwhile, lose their peers, and abort with a code of their own.
std::map<fs::path, ProcessIdentity> signal_peers(const Plan& plan, int number) {
  std::map<fs::path, ProcessIdentity> peers;
  const Placement& placement = plan.placement;
  if (placement.launcher != "hydra" || placement.local_size != placement.size || plan.request.ranks) return peers;
  for (int rank = 0; rank < placement.size; ++rank) {
    if (rank == placement.rank) continue;
    try {
      const fs::path directory = plan.job_directory / fmt::format("{}{}", format::kRankDirectoryPrefix, rank);
      const recording::RankStart start = recording::read_start(directory);
      if (start.job_id == placement.job_id && start.front.is_alive() && kill(start.front.pid, number) == 0)
        peers[directory] = start.keeper;
    } catch (const Error&) {
      continue;  // It has not started yet.
    }
  }
  return peers;
}

}  // namespace

void announce_abort(const Plan& plan) { signal_peers(plan, kAbortAheadSignal); }

void close_peers(const Plan& plan) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestPeerClosing;
  for (const auto& [directory, keeper] : signal_peers(plan, kCloseNowSignal)) {
    // Removing its pulse is the last that a keeper does to the recording.
    while (fs::exists(directory / format::kPulseName) && keeper.is_alive() &&
           std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
  }
}

bool await_abort(int from_front) {
  std::array<char, 64> signals{};
  while (wait_readable(from_front, 2 * kLongestPeerClosing)) {
    if (read_some(from_front, signals).empty()) return true;
  }
  return false;
}

}  // namespace mpirr::launcher
