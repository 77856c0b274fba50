// Follows a rank of a rerun while it runs: tells the chair where it is, and carries out the orders.
#pragma once

#include <mutex>
#include <optional>

#include "launcher/escort.h"
#include "rerun/liaison.h"
#include "rerun/live_rank.h"
#include "rerun/rank_verdict.h"

namespace mpirr::rerun {

class RankEscort : public launcher::Escort {
 public:
  RankEscort(LiveRank& rank, Liaison& liaison);

  std::string_view pass_output(std::string_view piece) override;
  bool look(const launcher::RankProcess& process) override;
  std::chrono::milliseconds halt(const launcher::RankProcess& process) override;
  void note_end(recording::RankEnd& end) override;

  // After note_end().
  [[nodiscard]] const RankOutcome& outcome() const { return outcome_; }

 private:
  void pass_on_reports();
  void open_gate(Order::Gate gate);
  [[nodiscard]] Note::Stage find_stage(const journal::ReplayProgress& progress, Clock::duration still);
  [[nodiscard]] std::chrono::milliseconds patience(bool is_in_call) const;
  [[nodiscard]] bool is_debugged(const launcher::RankProcess& process) const;
  [[nodiscard]] std::vector<pid_t> programs_of(const launcher::RankProcess& process) const;

  LiveRank& rank_;
  Liaison& liaison_;
  RankOutcome outcome_;
  std::mutex output_mutex_;
  std::optional<replay::CheckedOutput> output_;
  size_t reports_heard_ = 0;
  bool has_parked_thread_ = false;
  bool is_gate_open_ = false;
  bool is_held_ = false;  // By a debugger.
  Note::Stage stage_ = Note::Stage::kRunning;
  journal::ReplayProgress progress_;
  uint64_t motion_ = 0;
  Clock::time_point moved_ = Clock::now();
  std::optional<DueCall> due_;  // Once it has stood still for a moment.
};

}  // namespace mpirr::rerun
