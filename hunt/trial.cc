#include "hunt/trial.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "analysis/inspection.h"
#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "format/layout.h"

namespace mpirr::hunt {
namespace {

using namespace std::chrono_literals;
using analysis::Cause;
using recording::EndedBy;

const sigset_t kAwaitedSignals = signal_set({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD});

// What stands for no time limit, since only a rank that has one saves its stacks.
constexpr Duration kNoTimeout = 24h * 365;
// For the launcher's own start and end, and for a keeper that closes a large recording.
constexpr Duration kLauncherGrace = 120s;
constexpr Duration kStopGrace = 3s;
constexpr Duration kTimeBetweenLooks = 3s;

void reap_children() {
  while (waitpid(-1, nullptr, WNOHANG) > 0) continue;
}

// Keepers outlive their launcher for a moment, and have then become our children.
void end_descendants(Duration grace) {
  const Clock::time_point limit = Clock::now() + grace;
  for (reap_children(); !descendants_of(getpid()).empty(); reap_children()) {
    if (Clock::now() >= limit) {
      for (const pid_t process : descendants_of(getpid())) kill(process, SIGKILL);
    }
    std::this_thread::sleep_for(2ms);
  }
}

// Where each rank of a running job stands, if they wait for each other. The ranks are read one after the other, so only
// the same answer twice is a deadlock.
std::optional<std::string> standstill_of(const fs::path& directory) try {
  const recording::Recording running(directory);
  if (analysis::diagnose(running, directory, 0).cause != Cause::kDeadlock) return std::nullopt;
  std::string places;
  for (const int number : running.ranks()) {
    const format::JournalReader journal(analysis::journal_path(running.rank(number)));
    places += fmt::format("{} ", journal.header().finished_calls);
  }
  return places;
} catch (const Error&) {
  return std::nullopt;  // It has not got so far.
}

std::string last_lines(const fs::path& path) {
  constexpr uint64_t kMostBytes = 600;
  const uint64_t size = size_or_zero(path);
  return printable(trim(read_at(open_for_reading(path).get(), size - std::min(size, kMostBytes), kMostBytes)));
}

}  // namespace

format::Chaos read_orders(const fs::path& path) {
  constexpr uint64_t kLargest = 1 << 30;
  std::optional<format::Chaos> chaos = format::Chaos::decode(read_file(path, kLargest));
  if (!chaos) throw Error("{} is not from mpirr hunt; leave out {}", shell_quote(path.string()), kOrdersOption);
  return std::move(*chaos);
}

bool Outcome::is_same_failure(const Outcome& other) const {
  return has_failed() && diagnosis.cause == other.diagnosis.cause && failure_place == other.failure_place;
}

Script Outcome::made(const format::Chaos& orders) const {
  using enum format::Twist::Kind;
  Script script;
  for (const analysis::MadeTwist& one : diagnosis.inspection->twists().all()) {
    format::Twist& twist = script.emplace_back(one.twist);
    // What it waited for did come, and is worth more patience.
    if (twist.kind != kPauseBefore && twist.kind != kPauseAfter)
      twist.wait_us = static_cast<uint32_t>(std::min<uint64_t>(orders.scale_us, UINT32_MAX));
  }
  return script;
}

TrialRunner::TrialRunner(CommandPieces command, const fs::path& directory, Clock::time_point deadline)
    : command_(std::move(command)),
      recording_(fs::absolute(directory / "running")),
      orders_(fs::absolute(directory / "running.orders")),
      output_(directory / "running.txt"),
      deadline_(deadline) {
  std::signal(SIGCHLD, SIG_DFL);
  sigprocmask(SIG_BLOCK, &kAwaitedSignals, &outer_mask_);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

TrialRunner::~TrialRunner() {
  end_descendants(0ms);
  std::error_code ignored;
  for (const fs::path& path : {recording_, orders_, output_}) fs::remove_all(path, ignored);
  sigprocmask(SIG_SETMASK, &outer_mask_, nullptr);
}

bool TrialRunner::is_stopped(Duration wait) {
  const timespec time{.tv_sec = 0, .tv_nsec = std::chrono::nanoseconds(wait).count()};
  if (const int number = sigtimedwait(&kAwaitedSignals, nullptr, &time); number > 0 && number != SIGCHLD)
    signal_ = number;
  return signal_ != 0 || Clock::now() >= deadline_;
}

std::optional<Outcome> TrialRunner::run(const std::optional<format::Chaos>& chaos, std::optional<Duration> timeout) {
  if (is_stopped(0ms)) return std::nullopt;
  fs::remove_all(recording_);
  fs::remove(output_);
  std::vector<std::string> flags{"-o", recording_, "--timeout",
                                 fmt::format("{}ms", timeout.value_or(kNoTimeout).count())};
  if (chaos) {
    replace_file(orders_, chaos->encode());
    flags.insert(flags.end(), {kOrdersOption, orders_});
  }
  std::vector<std::string> words;
  for (const std::vector<std::string>& piece : command_) {
    if (!words.empty()) words.insert(words.end(), flags.begin(), flags.end());
    words.insert(words.end(), piece.begin(), piece.end());
  }
  const Clock::time_point start = Clock::now();
  const std::optional<Ending> launcher = supervise(words, timeout);
  const auto time = std::chrono::ceil<Duration>(Clock::now() - start);
  end_descendants(kStopGrace);
  return launcher ? std::optional(judge(*launcher, time)) : std::nullopt;
}

std::optional<Ending> TrialRunner::supervise(const std::vector<std::string>& words, std::optional<Duration> timeout) {
  const Fd output = create_file(output_);
  // Each run reads a file from its start. Any other input would be there for the first alone.
  const Fd input(
      open(fs::is_regular_file(quiet_status("/dev/stdin")) ? "/dev/stdin" : "/dev/null", O_RDONLY | O_CLOEXEC));
  Process launcher(
      {.arguments = words,
       .redirects = {{input.get(), STDIN_FILENO}, {output.get(), STDOUT_FILENO}, {output.get(), STDERR_FILENO}},
       .own_process_group = true,
       .before_exec = [&] { sigprocmask(SIG_SETMASK, &outer_mask_, nullptr); }});
  const Clock::time_point start = Clock::now();
  Clock::time_point next_look = timeout ? Clock::time_point::max() : start + kTimeBetweenLooks;
  std::optional<std::string> standstill;
  for (bool has_advised = false;;) {
    if (const std::optional<Ending> ending = launcher.wait_for(0ms)) return ending;
    if (is_stopped(100ms)) break;
    const Clock::time_point now = Clock::now();
    if (timeout && now > start + *timeout + kLauncherGrace) {
      throw Error("{} has not ended, long after its ranks' time was up; its last words: {}", shell_quote(words[0]),
                  last_lines(output_));
    }
    if (now < next_look) continue;
    const std::optional<std::string> earlier = std::exchange(standstill, standstill_of(recording_));
    next_look = Clock::now() + std::max<Clock::duration>(kTimeBetweenLooks, (now - start) / 4);
    if (standstill && standstill == earlier) {
      replace_file(recording_ / format::kTimeoutMarkName, "");
      launcher.signal(SIGTERM);
    } else if (now - start > 1min && !std::exchange(has_advised, true)) {
      say("the first run goes on; if it may hang without a deadlock, start again with --timeout");
    }
  }
  // Only the launcher can end the ranks on other hosts.
  launcher.signal(SIGTERM);
  launcher.wait_for(kStopGrace);
  return std::nullopt;
}

Outcome TrialRunner::judge(const Ending& launcher, Duration time) const {
  Outcome outcome{.launcher = launcher, .time = time};
  try {
    outcome.recording = std::make_unique<recording::Recording>(recording_);
  } catch (const Error&) {
    throw Error("the command ended with {} and recorded nothing; its last words: {}", launcher.describe(),
                last_lines(output_));
  }
  for (const int number : outcome.recording->ranks()) {
    const recording::RecordedRank rank = outcome.recording->rank(number);
    const EndedBy ended_by = rank.end ? rank.end->ended_by : EndedBy::Itself;
    if (ended_by == EndedBy::SizeLimit || ended_by == EndedBy::LostRr)
      throw Error("rank {} could not be recorded to its end: {}", number, last_lines(output_));
    outcome.has_hung |= ended_by == EndedBy::Timeout;
  }
  outcome.diagnosis = analysis::diagnose(*outcome.recording, recording_, UINT64_MAX);
  const auto& failure = outcome.diagnosis.failure;
  if (failure) outcome.has_hung = false;
  if (failure && failure->location != nullptr) outcome.failure_place = failure->location->describe();
  if (launcher == Ending{.exit_code = kFailureStatus} && (!failure || failure->ending != launcher))
    throw Error("mpirr record has failed: {}", last_lines(output_));
  fs::rename(output_, recording_ / kOutputName);
  return outcome;
}

}  // namespace mpirr::hunt
