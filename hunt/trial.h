// One run of the hunted command, from its start to the verdict on its recording.
#pragma once

#include <chrono>
#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis.h"
#include "format/chaos.h"

namespace mpirr::hunt {

using Clock = std::chrono::steady_clock;
using Duration = std::chrono::milliseconds;
using Script = std::vector<format::Twist>;

// By this option of `mpirr record`, the ranks are told of a file with their chaos.
inline constexpr const char* kOrdersOption = "--chaos-orders";
format::Chaos read_orders(const fs::path& path);

// In a recording that a hunt has made: all that the command printed.
inline constexpr std::string_view kOutputName = "output.txt";

// The user's words, cut after each `mpirr record` in them, where ours go.
using CommandPieces = std::vector<std::vector<std::string>>;

struct Outcome {
  [[nodiscard]] bool has_failed() const { return diagnosis.cause != analysis::Cause::kOk || launcher != Ending{}; }
  [[nodiscard]] bool is_same_failure(const Outcome& other) const;
  // The twists that were made, as a script that makes them again.
  [[nodiscard]] Script made(const format::Chaos& orders) const;

  std::unique_ptr<recording::Recording> recording;
  analysis::Diagnosis diagnosis;
  Ending launcher;
  Duration time{};
  bool has_hung = false;
  std::string failure_place;
};

// While it lives, the signals that would end this process only end the trial.
class TrialRunner {
 public:
  // `directory` exists, and is the runner's to use.
  TrialRunner(CommandPieces command, const fs::path& directory, Clock::time_point deadline);
  TrialRunner(const TrialRunner&) = delete;
  TrialRunner& operator=(const TrialRunner&) = delete;
  ~TrialRunner();

  // Nothing if the deadline or a signal has come. No process of the job is left in either case. The recording lasts
  // until the next run, unless it is moved away.
  std::optional<Outcome> run(const std::optional<format::Chaos>& chaos, std::optional<Duration> timeout);

  [[nodiscard]] const fs::path& recording() const { return recording_; }
  // 0 if none has come.
  [[nodiscard]] int signal() const { return signal_; }

 private:
  bool is_stopped(Duration wait);
  std::optional<Ending> supervise(const std::vector<std::string>& words, std::optional<Duration> timeout);
  [[nodiscard]] Outcome judge(const Ending& launcher, Duration time) const;

  CommandPieces command_;
  fs::path recording_;
  fs::path orders_;
  fs::path output_;
  Clock::time_point deadline_;
  sigset_t outer_mask_{};
  int signal_ = 0;
};

}  // namespace mpirr::hunt
