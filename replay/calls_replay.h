// Replays a rank by running its program again, with the journal in place of its peers.
//
//   CallsReplay replay(rank, request);          prepare: refuses what cannot be replayed
//   CallsOutcome outcome = replay.run(output);  or hand replay.launch() to a debugger, any number of times
//   CallsVerdict verdict = replay.judge(outcome);
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/janitor.h"
#include "base/process.h"
#include "journal/replay_control.h"
#include "recording/journal_reader.h"
#include "recording/recording.h"
#include "recording/source_lines.h"
#include "replay/request.h"

namespace mpirr::replay {

// Who starts the rank. Under a debugger the rank prints its own warnings, and why it stops.
enum class CallsStarter { Supervisor, Debugger };

// What becomes of the rank's standard output and error, and of warnings.
enum class CallsOutput { Shown, Discarded };

struct CallsOutcome {
  Ending ending;
  int interruption = 0;  // A signal that mpirr itself got, and passed on.
  std::optional<std::string> output_difference;
  uint64_t missing_output = 0;  // Recorded bytes that did not come.
  std::string caveat;           // What of the output could not be checked.
};

struct CallsVerdict {
  int status = 0;                           // What `mpirr replay` exits with.
  bool matches = false;                     // The replay went as far as the recording does, and did the same.
  std::string message;                      // Why it stopped. Empty if it ran to the rank's own end.
  std::optional<journal::StopReason> stop;  // If the library in the rank stopped it.
};

class CallsReplay {
 public:
  // With `request.startup` the rank need not have a journal.
  CallsReplay(const recording::RecordedRank& rank, const ReplayRequest& request,
              CallsStarter starter = CallsStarter::Supervisor);

  // How to start the rank, for as long as this object lives. A caller may add to it: its environment is the one that
  // MPI_Init sees, while the program sees the recorded one. A debugger should run `before_exec` too.
  Launch& launch() { return launch_; }

  // `should_stop` is asked several times a second, and has the rank killed.
  CallsOutcome run(CallsOutput output, const std::function<bool()>& should_stop = nullptr);
  [[nodiscard]] uint64_t served_calls() const;
  [[nodiscard]] CallsVerdict judge(const CallsOutcome& outcome);

  // Copies what the last run wrote to the directory of --keep-files, if there is one.
  void keep_files() const;

  // What the rank has reported in its last run, oldest first, and one of those in words, with its source line.
  [[nodiscard]] std::vector<journal::Report> reports() const;
  std::string describe(const journal::Report& report);

 private:
  void plan_launch(const fs::path& program, CallsStarter starter);
  void say_new_warnings();
  CallsVerdict judge_stop(const journal::Report& stop, const CallsOutcome& outcome);
  CallsVerdict judge_own_end(const CallsOutcome& outcome);
  std::string first_unserved_call(uint64_t last_call);

  recording::RecordedRank rank_;
  ReplayRequest request_;
  std::optional<recording::JournalReader> journal_;
  recording::ProcessImage process_;
  std::vector<recording::Module> modules_;
  TemporaryDirectory scratch_;
  journal::ReplaySettings settings_;
  Launch launch_;
  recording::SourceResolver sources_;
  size_t reports_said_ = 0;
};

// All three steps, for `mpirr replay`. Returns its exit status.
int replay_with_calls(const recording::RecordedRank& rank, const ReplayRequest& request);

}  // namespace mpirr::replay
