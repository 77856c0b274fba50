#include "replay/rr_replay.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"
#include "base/procfs.h"
#include "base/quantities.h"
#include "base/text.h"
#include "format/layout.h"
#include "replay/output_check.h"
#include "replay/prospects.h"
#include "rr/command.h"
#include "rr/cpu_fit.h"

namespace mpirr::replay {
namespace {

using namespace std::chrono_literals;

fs::path trace_of(const recording::RecordedRank& rank) { return rank.directory / format::kTraceName; }

const recording::TraceFacts& facts_of(const recording::RecordedRank& rank) { return rank.end.value().trace.value(); }

// A replay that has left the recorded path may spin for ever without reaching its next event.
class StallDetector {
 public:
  StallDetector(pid_t rr, const recording::RecordedRank& rank)
      : rr_(rr),
        rank_(&rank),
        limit_(5s + 10 * std::chrono::nanoseconds(std::min(facts_of(rank).longest_gap_ns, rank.end->cpu_time_ns))) {}

  void check() {
    const uint64_t wakings = sleeps_of(rr_);
    uint64_t ticks = 0;
    for (const pid_t pid : descendants_of(rr_)) ticks += process_state(pid).value_or(ProcessState{}).cpu_ticks;
    if (std::exchange(wakings_, wakings) != wakings || ticks < ticks_at_waking_) ticks_at_waking_ = ticks;
    const std::chrono::seconds spent((ticks - ticks_at_waking_) / sysconf(_SC_CLK_TCK));
    if (spent <= limit_) return;
    throw Error(
        "the replay has computed for {} without reaching its next event, far longer than the rank ever did; it "
        "probably waits for memory that another process or a device wrote{}",
        format_duration(spent), suggest_calls(*rank_));
  }

 private:
  pid_t rr_;
  const recording::RecordedRank* rank_;
  std::chrono::nanoseconds limit_;
  uint64_t wakings_ = 0;
  uint64_t ticks_at_waking_ = 0;
};

}  // namespace

std::optional<std::string> rr_obstacle(const recording::RecordedRank& rank) {
  if (rank.start.engine != recording::Engine::Rr) return "it was recorded with the call journal alone";
  if (rank.running) return "it is still being recorded";
  if (!rank.end || !rank.end->trace) return "rr was killed with the job before it could close the trace";
  if (!facts_of(rank).problem.empty()) return printable(facts_of(rank).problem);
  if (facts_of(rank).counters && !rr::has_hardware_counter()) return "its trace needs hardware counters";
  try {
    rr::find_rr();
  } catch (const Error& error) {
    return error.what();
  }
  rank.checked_file((fs::path(format::kTraceName) / "version").native());
  if (const auto misfit = rr::cpu_misfit(rr::read_header(trace_of(rank)))) {
    return fmt::format("it was recorded on {}, and {}", printable(rank.start.cpu), *misfit);
  }
  return std::nullopt;
}

Launch prepare_rr_replay(const recording::RecordedRank& rank, const std::vector<std::string>& flags) {
  rank.check_seals();
  for (const auto& [path, seal] : facts_of(rank).outside_files) {
    if (!fs::is_regular_file(path) || recording::seal_of(path) != seal) {
      throw Error("{} is gone or has changed since the recording, and rr needs it; restore it{}", shell_quote(path),
                  calls_obstacle(rank) ? "" : ", or try --engine calls");
    }
  }
  return rr::replay_command(rr::find_rr(), trace_of(rank), facts_of(rank).counters, flags);
}

bool is_cut_short(const recording::RecordedRank& rank) {
  return facts_of(rank).unplaced && !facts_of(rank).unplaced_is_final_kill;
}

std::optional<std::string> describe_early_end(const recording::RecordedRank& rank) {
  const recording::TraceFacts& facts = facts_of(rank);
  if (!facts.unplaced) return std::nullopt;
  if (facts.unplaced->is_lack_of_room) {
    return fmt::format("the trace of rank {} is incomplete after event {} because {}; record again with more room",
                       rank.start.rank, facts.last_event, printable(facts.unplaced->what));
  }
  // The kill that follows an abort is only how the launcher, or mpirr, carries it out.
  if (const auto code = rank.end.value().abort_code; code && facts.unplaced_is_final_kill) {
    return fmt::format("rank {} ends here, having aborted the job with code {}, as recorded", rank.start.rank, *code);
  }
  if (facts.unplaced_is_final_kill) {
    return fmt::format("rank {} was ended by {} after event {}, the last that can be replayed exactly", rank.start.rank,
                       printable(facts.unplaced->what), facts.last_event);
  }
  return fmt::format(
      "rank {} cannot be replayed beyond event {}: {} came next, while it computed, and without hardware counters rr "
      "cannot find that moment again{}{}",
      rank.start.rank, facts.last_event, printable(facts.unplaced->what), suggest_calls(rank),
      calls_obstacle(rank) || final_outside_signal(rank) != 0
          ? ""
          : ", which does unless that moment changed the rank's course");
}

int replay_with_rr(const recording::RecordedRank& rank) {
  Launch launch = prepare_rr_replay(rank, {"--autopilot"});
  OutputCheck check(rank, recording::Engine::Rr);
  Channel output = make_pipe();
  launch.redirects.push_back({output.write_end.get(), STDOUT_FILENO});
  Process rr(launch);
  output.write_end.close();

  StallDetector stall(rr.pid(), rank);
  std::array<char, 65536> buffer{};
  while (!check.difference()) {
    while (!wait_readable(output.read_end.get(), 1s)) stall.check();
    const std::string_view bytes = read_some(output.read_end.get(), buffer);
    if (bytes.empty()) break;
    if (!write_all(STDOUT_FILENO, bytes)) throw system_error("cannot write to standard output");
    check.feed(bytes);
  }
  if (!check.difference()) {
    // Its status is 0 whatever the rank's was.
    if (const Ending ending = rr.wait(); ending != Ending{}) {
      throw Error("rr could not follow the trace of rank {} and ended with {}{}", rank.start.rank, ending.describe(),
                  suggest_calls(rank));
    }
    // A killed rank's last write may have been done without being recorded as done.
    if (!facts_of(rank).unplaced && rank.end->ended_by == recording::EndedBy::Itself && rank.ending().signal != SIGKILL)
      check.finish();
  }
  if (check.difference()) {
    throw Error("{}; rr does not show what a rank wrote by opening /dev/stdout", *check.difference());
  }

  if (const auto early_end = describe_early_end(rank)) {
    if (is_cut_short(rank)) throw Error("{}", *early_end);
    say_line(*early_end);
  } else if (rank.ending().signal != 0) {
    say("rank {} ends here, by {}, as recorded", rank.start.rank, rank.ending().describe());
  }
  return rank.ending().status();
}

}  // namespace mpirr::replay
