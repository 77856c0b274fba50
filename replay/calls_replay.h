// Replays a rank by running its program again, with the journal in place of its peers.
//
//   CallsReplay replay(rank, request);          prepare: refuses what cannot be replayed
//   CallsOutcome outcome = replay.run(output);  or hand replay.launch() to a debugger, any number of times
//   CallsVerdict verdict = replay.judge(outcome);
//
// A rank of a rerun is prepared and judged in the same way, and run by its keeper.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/janitor.h"
#include "base/process.h"
#include "format/call_record.h"
#include "format/journal_reader.h"
#include "journal/reports.h"
#include "journal/settings.h"
#include "recording/recording.h"
#include "recording/stacks.h"
#include "replay/advice.h"
#include "replay/checked_output.h"
#include "replay/edits.h"
#include "replay/request.h"
#include "symbols/source_lines.h"

namespace mpirr::replay {

// Who starts the rank. Under a debugger the rank prints its own warnings, and why it stops.
enum class CallsStarter { Supervisor, Debugger };

// What becomes of the rank's standard output and error, and of warnings.
enum class CallsOutput { Shown, Discarded };

// What sets a rank among live peers apart from one that is replayed alone.
struct LiveJob {
  // Makes the environment that the MPI library is to see out of the recorded one.
  std::function<void(Environment&, const fs::path& program)> adapt_environment;
  bool speaks = false;  // It says what all ranks would.
};

struct CallsOutcome {
  Ending ending;
  int interruption = 0;     // A signal that mpirr itself got, and passed on.
  bool was_halted = false;  // In a rerun: by its keeper, where its recording ends.
  OutputFindings output;
};

struct CallsVerdict {
  int status = 0;        // What `mpirr replay` exits with.
  bool matches = false;  // It went as far as the recording does, with the same calls, output and ending.
  std::string message;   // Why it stopped. Empty if it ran to the rank's own end.
  std::optional<journal::StopReason> stop;  // If the library in the rank stopped it.
  uint64_t differences = 0;                 // Sends, files and standard error with other bytes.
  std::optional<journal::Report> first_difference;
  Advice advice;  // For a divergence or a difference.
};

class CallsReplay {
 public:
  // With `request.startup` the rank need not have a journal.
  CallsReplay(const recording::RecordedRank& rank, const ReplayRequest& request,
              CallsStarter starter = CallsStarter::Supervisor, std::optional<LiveJob> job = std::nullopt);

  // How to start the rank, for as long as this object lives. A caller may add to it: its environment is the one that
  // MPI_Init sees, while the program sees the recorded one. A debugger should run `before_exec` too.
  Launch& launch() { return launch_; }
  // Whoever changes them encodes them into that environment again.
  journal::Settings& settings() { return settings_; }

  [[nodiscard]] const format::JournalReader& journal() const { return journal_.value(); }
  [[nodiscard]] const format::ProcessImage& process() const { return process_; }
  // Whether an edited script may wait at pdb's prompt.
  [[nodiscard]] bool may_prompt() const { return calls_debugger(edits_); }

  // Says why the program will not have its recorded addresses, if that is known before it runs.
  void warn_of_addresses() const;

  // `should_stop` is asked several times a second, and has the rank killed.
  CallsOutcome run(CallsOutput output, const std::function<bool()>& should_stop = nullptr);
  // What standard output is to pass through, unless it cannot be compared, as `caveat` may then say.
  std::optional<CheckedOutput> check_output(std::string& caveat) const;
  [[nodiscard]] journal::ReplayProgress progress() const;
  [[nodiscard]] uint64_t served_calls() const { return progress().served_calls; }
  [[nodiscard]] uint64_t percent_served() const;  // At most 99.
  [[nodiscard]] CallsVerdict judge(const CallsOutcome& outcome);

  // Copies what the last run wrote to the directory of --keep-files, if there is one.
  void keep_files() const;

  // What the rank has reported in its last run, oldest first, and one of those in words, with its source line.
  [[nodiscard]] std::vector<journal::Report> reports() const;
  std::string describe(const journal::Report& report);
  // The one with which the library has ended the rank.
  [[nodiscard]] std::optional<journal::Report> stop_report() const;
  // Null unless it was made in a call.
  const symbols::SourceLocation* locate(const journal::Report& report);
  // Their number, and the first.
  std::string sum_up_differences(const CallsVerdict& verdict);
  // "MPI_Recv(source=1, ...) at ring.c:42"
  std::string describe(const format::CallRecord& call);
  const symbols::SourceLocation& locate(const format::CallRecord& call);
  [[nodiscard]] Advice advice_on(std::string_view finding) const;

 private:
  void plan_launch(const fs::path& program, CallsStarter starter);
  void plan_edited_script();
  [[nodiscard]] bool speaks() const { return !job_ || job_->speaks; }
  [[nodiscard]] std::optional<std::string> address_obstacle() const;
  void plan_comparison(CallsStarter starter);
  void count_differences(CallsVerdict& verdict);
  [[nodiscard]] fs::path stacks_path() const;
  std::optional<std::string> crash_difference();
  [[nodiscard]] std::string how_rank_ended() const;
  CallsVerdict judge_stop(const journal::Report& stop, const CallsOutcome& outcome);
  CallsVerdict judge_own_end(const CallsOutcome& outcome);
  std::string first_unserved_call(uint64_t last_call);

  recording::RecordedRank rank_;
  ReplayRequest request_;
  std::optional<LiveJob> job_;
  std::optional<format::JournalReader> journal_;
  format::ProcessImage process_;
  std::vector<format::Module> modules_;
  std::vector<std::string> rebuilt_;
  Edits edits_;  // Empty unless --exe names a script.
  std::optional<recording::SavedStack> crash_;
  std::vector<recording::OutsideSignal> signals_;
  int final_signal_ = 0;  // See final_outside_signal().
  TemporaryDirectory scratch_;
  journal::Settings settings_;
  Launch launch_;
  symbols::SourceResolver sources_;
};

// All three steps, for `mpirr replay`. Returns its exit status.
int replay_with_calls(const recording::RecordedRank& rank, const ReplayRequest& request);

}  // namespace mpirr::replay
