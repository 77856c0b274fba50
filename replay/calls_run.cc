// The second step of a CallsReplay: running the rank, passing on and checking its output, and keeping its files.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/terminal.h"
#include "base/text.h"
#include "format/stacks_format.h"
#include "replay/calls_replay.h"
#include "replay/kept_files.h"

namespace mpirr::replay {
namespace {

constexpr std::chrono::milliseconds kReportPollInterval(100);

volatile sig_atomic_t caught_interruption = 0;

// While one lives, a signal that would end mpirr is only noted, so that the scratch directory is still removed.
class InterruptionCatcher {
 public:
  InterruptionCatcher() {
    caught_interruption = 0;
    struct sigaction note {};
    note.sa_handler = [](int number) { caught_interruption = number; };
    for (size_t i = 0; i < kSignals.size(); ++i) {
      sigaction(kSignals[i], nullptr, &before_[i]);
      if (before_[i].sa_handler == SIG_DFL) sigaction(kSignals[i], &note, nullptr);
    }
  }
  InterruptionCatcher(const InterruptionCatcher&) = delete;
  InterruptionCatcher& operator=(const InterruptionCatcher&) = delete;
  ~InterruptionCatcher() {
    for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &before_[i], nullptr);
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> before_{};
};

}  // namespace

std::optional<CheckedOutput> CallsReplay::check_output(std::string& caveat) const {
  if (!settings_.exact || !journal_) return std::nullopt;
  const bool wrapped = process_.arguments != rank_.start.command;
  if (!wrapped || process_.output == rank_.start.output) return CheckedOutput(rank_, wrapped);
  caveat = fmt::format("its output was not compared, since a wrapper had sent it to {}", printable(process_.output));
  return std::nullopt;
}

CallsOutcome CallsReplay::run(CallsOutput output, const std::function<bool()>& should_stop) {
  const bool shown = output == CallsOutput::Shown;
  fs::remove(scratch_.path() / journal::kReportsName);
  fs::remove(scratch_.path() / format::kStacksName);
  const auto has_stopped = [&] { return stop_report().has_value(); };

  const Fd nothing(open("/dev/null", O_RDWR | O_CLOEXEC));
  const int destination = shown ? STDOUT_FILENO : nothing.get();
  CallsOutcome outcome;
  std::optional<CheckedOutput> checked = check_output(outcome.output.caveat);
  auto [read_end, write_end] =
      checked ? make_output_channel(rank_.start.terminal) : Channel{{}, duplicate(destination)};
  std::array<char, 65536> buffer{};
  // False if nothing came in time, or the rank has closed its end.
  const auto relay = [&, &from_rank = read_end] {
    if (!from_rank || !wait_readable(from_rank.get(), kReportPollInterval)) return false;
    const std::string_view piece = read_some(from_rank.get(), buffer);
    if (piece.empty()) from_rank.close();
    if (!piece.empty() && checked) write_all(destination, checked->pass(piece, has_stopped));
    return !piece.empty();
  };

  Launch launch = launch_;
  launch.redirects.push_back({write_end.get(), STDOUT_FILENO});
  if (!shown) launch.redirects.push_back({nothing.get(), STDERR_FILENO});
  // A tool may be interactive, and so may an edited script.
  if (!request_.under && edits_.empty()) launch.redirects.push_back({nothing.get(), STDIN_FILENO});
  std::optional<InterruptionCatcher> catcher;
  if (shown) catcher.emplace();
  Process process(launch);
  write_end.close();

  std::optional<Ending> ending;
  for (size_t said = 0; !ending;) {
    const bool listens = static_cast<bool>(read_end);
    relay();
    ending = process.wait_for(listens ? std::chrono::milliseconds(0) : kReportPollInterval);
    if (should_stop && should_stop()) process.signal(SIGKILL);
    if (!shown) continue;
    for (const std::vector<journal::Report> all = reports(); said < all.size(); ++said) {
      if (all[said].reason == journal::StopReason::kWarning) say_line(describe(all[said]));
    }
    if (const int number = std::exchange(caught_interruption, 0); number != 0) {
      // A tool gets the chance to write its results, and an interactive one may take SIGINT as a command.
      process.signal(request_.under && outcome.interruption == 0 ? number : SIGKILL);
      outcome.interruption = number;
    }
  }
  outcome.ending = *ending;
  while (relay()) continue;
  if (checked) outcome.output = checked->conclude(!has_stopped());
  return outcome;
}

void CallsReplay::keep_files() const {
  if (request_.keep_files)
    keep_written_files(scratch_.path() / journal::kViewName, process_.directory, *request_.keep_files);
}

int replay_with_calls(const recording::RecordedRank& rank, const ReplayRequest& request) {
  CallsReplay replay(rank, request);
  replay.warn_of_addresses();
  const CallsOutcome outcome = replay.run(CallsOutput::Shown);
  const CallsVerdict verdict = replay.judge(outcome);
  if (!outcome.output.caveat.empty()) say("rank {}: {}", rank.start.rank, outcome.output.caveat);
  if (!verdict.message.empty()) say("rank {}: {}", rank.start.rank, verdict.message);
  if (verdict.differences > 0) say("rank {}: {}", rank.start.rank, replay.sum_up_differences(verdict));
  if (!verdict.advice.text.empty()) say("rank {}: {}", rank.start.rank, verdict.advice.text);
  replay.keep_files();
  return verdict.status;
}

}  // namespace mpirr::replay
