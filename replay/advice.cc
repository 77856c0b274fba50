#include "replay/advice.h"

#include "base/error.h"
#include "base/text.h"
#include "format/call_reader.h"
#include "recording/shared_memory.h"
#include "replay/rr_replay.h"
#include "rr/recorder.h"

namespace mpirr::replay {
namespace {

// Heaps, libraries and stacks lie high up, so their addresses have 12 digits.
bool names_address(std::string_view text) {
  for (size_t at = text.find("0x"); at != std::string_view::npos; at = text.find("0x", at + 1)) {
    if (text.size() >= at + 14 && parse_integer<uint64_t>(text.substr(at + 2, 12), 16)) return true;
  }
  return false;
}

bool shares_window(const recording::RecordedRank& rank) {
  const format::JournalReader journal(rank.journal_path().value());
  try {
    for (format::CallReader calls(journal); const format::CallRecord* call = calls.next();) {
      if (!call->function.starts_with("MPI_Win_allocate_shared")) continue;
      const format::Communicator* among = calls.communicator(call->communicator);
      if (among != nullptr && among->local.size() > 1) return true;
    }
  } catch (const Error&) {
    return false;  // The damage lies beyond where the replay has got.
  }
  return false;
}

// The way to an exact replay that is open to this rank.
std::string exact_remedy(const recording::RecordedRank& rank, bool is_about_signal) {
  constexpr std::string_view kNeedsCounters =
      "only rr with hardware counters can replay that, so record with --engine rr where 'mpirr doctor' finds them";
  if (rank.start.engine != recording::Engine::Rr) {
    if (shares_window(rank)) return "rr would be exact, but cannot record ranks that share a window";
    if (is_about_signal && !rr::has_hardware_counter()) return std::string(kNeedsCounters);
    return "record with --engine rr for an exact replay";
  }
  if (const auto obstacle = rr_obstacle(rank)) return "rr would be exact, but cannot replay the rank: " + *obstacle;
  if (const auto shared = recording::SharedMemoryIndex().find(rank); !shared.empty())
    return "rr would be exact, but the rank " + printable(shared.front());
  if (!is_cut_short(rank)) return "--engine rr replays it exactly";
  const bool lacked_room = rank.end.value().trace.value().unplaced.value().is_lack_of_room;
  return lacked_room ? "rr would be exact, so record again with room for its trace" : std::string(kNeedsCounters);
}

}  // namespace

Advice advise(const recording::RecordedRank& rank, const Clues& clues) {
  const auto advice = [](const char* reason, std::string_view cause, std::string_view remedy) {
    return Advice{reason, fmt::format("likely reason: {}; {}", cause, remedy)};
  };
  if (!clues.rebuilt_modules.empty()) {
    return advice("rebuilt", printable(join(clues.rebuilt_modules, ", ")) + " changed since the recording",
                  "put the recorded build back");
  }
  if (!clues.signals.empty()) {
    std::vector<std::string> names;
    for (const int signal : clues.signals) names.push_back(signal_name(signal));
    return advice("signal", fmt::format("a signal ({}), whose moment the journal does not repeat", join(names, ", ")),
                  exact_remedy(rank, true));
  }
  if (names_address(clues.finding)) {
    return advice("addresses",
                  clues.keeps_addresses ? "one of the addresses that are not kept, such as a handle or a thread's"
                                        : "addresses, which differ from run to run",
                  exact_remedy(rank, false));
  }
  if (shares_window(rank)) {
    if (clues.has_threads) {
      return advice("shared-window",
                    "threads, such as one that stores to a shared window while another is in an MPI call, or a read of "
                    "that window with no MPI call since a peer's write",
                    "no engine replays those, so keep stores apart from calls, and order reads with a barrier");
    }
    return advice("shared-window",
                  "a read of a shared window with no MPI call since a peer's write, as of a flag in a loop",
                  "no engine replays that, so order the two with a barrier, fence or message");
  }
  if (clues.has_threads) {
    return advice("threads", "threads, whose order and addresses the journal does not repeat",
                  exact_remedy(rank, false));
  }
  return advice(
      "addresses",
      fmt::format("{}, or an input that the journal does not see, such as rdrand",
                  clues.keeps_addresses ? "the value of a handle or a descriptor" : "addresses, uninitialised memory"),
      exact_remedy(rank, false));
}

}  // namespace mpirr::replay
