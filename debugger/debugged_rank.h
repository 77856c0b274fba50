// A rank that is open in the debugger: its cursor, and what the recording knows about the places that it passes.
#pragma once

#include "analysis/rank_journal.h"
#include "debugger/destination.h"
#include "debugger/travel/replay_cursor.h"
#include "replay/calls_replay.h"

namespace mpirr::debugger {

class DebuggedRank {
 public:
  DebuggedRank(recording::RecordedRank rank, const replay::ReplayRequest& request, Console& console);

  int number() const { return rank_.start.rank; }
  ReplayCursor& cursor() { return *cursor_; }

  // Throws if the recording has no such place.
  static void check(const recording::RecordedRank& rank, const Destination& destination);
  void check(const Destination& destination) const { check(rank_, destination); }
  MoveResult go(const Destination& destination);

  // "rank 1, after call 12: MPI_Recv(...) at ring.c:30"
  std::string describe_present();
  // How the replay has left the recorded run by now, a line for each way. Empty if it is not known to have.
  std::vector<std::string> describe_departures();
  // A line for each of about `count` calls around number `middle`.
  std::string list_calls(uint64_t middle, uint64_t count);

  // At a MoveResult::Kind::End: why the replay goes no further, and the rank's ending if that is the reason.
  std::string describe_end();
  std::optional<Ending> own_ending();

  // Where gdb can read what the rank has loaded.
  fs::path executable();
  std::vector<LoadedModule> modules();

 private:
  std::optional<uint64_t> call_it_waited_in() const;
  std::string describe_difference(uint64_t call);
  bool stands_at(const recording::SavedStack& crash);
  std::optional<std::string> describe_other_crash();
  fs::path best_copy(const fs::path& recorded, const fs::path& mapped);

  recording::RecordedRank rank_;
  recording::Engine engine_;
  bool is_other_build_;
  symbols::SourceResolver resolver_;
  std::optional<analysis::RankJournal> journal_;
  std::optional<replay::CallsReplay> replay_;  // Unless the engine is rr.
  std::optional<ReplayCursor> cursor_;
  std::optional<uint64_t> recorded_crash_call_;          // Once the replay has been seen to crash as recorded.
  std::pair<std::optional<Position>, std::string> nan_;  // Where one is made, and what to say there.
  std::map<fs::path, fs::path> best_copies_;
  std::map<uint64_t, std::string> differences_;  // A later run of the rank empties its reports.
};

}  // namespace mpirr::debugger
