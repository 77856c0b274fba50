#include "replay/verify.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "base/error.h"
#include "base/progress.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "format/journal_encoding.h"
#include "format/journal_limits.h"
#include "replay/calls_replay.h"
#include "replay/edits.h"
#include "replay/prospects.h"
#include "replay/replay.h"
#include "replay/rr_replay.h"

namespace mpirr::replay {
namespace {

constexpr std::chrono::milliseconds kReminderInterval{10'000};
// A verifier writes one for each percent of its rank's calls, before its verdict.
constexpr char kPercentMark = '%';

// A replay reads only what its own engine needs, which under rr is all that has a seal.
void check_other_files(const recording::RecordedRank& rank, recording::Engine engine) {
  if (engine != recording::Engine::Rr) rank.check_seals();
  if (const auto journal = rank.journal_path()) format::JournalReader(*journal).verify();
}

void judge_calls_replay(const recording::RecordedRank& rank, const ReplayRequest& request, int pipe, Verdict& verdict) {
  CallsReplay replay(rank, request);
  uint64_t told = 0;
  const CallsOutcome outcome = replay.run(CallsOutput::Discarded, [&] {
    for (const uint64_t percent = replay.percent_served(); told < percent; ++told) write_all(pipe, {&kPercentMark, 1});
    return false;
  });
  const CallsVerdict found = replay.judge(outcome);
  std::vector<std::string> remarks{found.matches ? verdict.text : found.message};
  verdict.reason = found.advice.reason;
  verdict.differences = found.differences;
  if (const auto& first = found.first_difference) {
    const symbols::SourceLocation* location = replay.locate(*first);
    verdict.call = first->call;
    verdict.function = first->function;
    verdict.location = location != nullptr ? location->describe() : "";
    verdict.difference = first->text;
    remarks.push_back(replay.sum_up_differences(found));
  }
  if (!found.advice.text.empty()) remarks.push_back(found.advice.text);
  if (found.matches) {
    verdict.kind = found.differences > 0 ? Verdict::Kind::kDiffers : Verdict::Kind::kMatches;
    if (!request.engine && rank.start.engine == recording::Engine::Rr && found.advice.text.empty())
      remarks.push_back("rr cannot replay it: " + reason_against_rr(rank).value_or(""));
    if (!outcome.output.caveat.empty()) remarks.push_back(outcome.output.caveat);
    if (!rank.start.notes_outputs) remarks.emplace_back("its recording is too old to compare standard error and files");
    for (const journal::Report& report : replay.reports()) {
      if (report.reason == journal::StopReason::kWarning) remarks.push_back(replay.describe(report));
    }
  }
  verdict.text = join(remarks, "; ");
}

Verdict replay_unseen(const recording::Recording& recording, int number, const ReplayRequest& request, int pipe) {
  Verdict verdict{.rank = number};
  try {
    const recording::RecordedRank rank = recording.rank(number);
    if (rank.start.engine == recording::Engine::Order && rank.journal_path()) {
      check_other_files(rank, recording::Engine::Order);
      verdict.kind = Verdict::Kind::kSkipped;
      verdict.text = fmt::format("order, {}; its files are sound, but without data it cannot be replayed alone",
                                 rank.ending().describe());
      return verdict;
    }
    const recording::Engine engine = choose_engine(rank, request);
    verdict.engine = recording::engine_name(engine);
    verdict.text = fmt::format("{}, {}", verdict.engine, rank.ending().describe());
    verdict.ignored_edits = describe_ignored_edits(recording, rank, request, "replay");
    check_other_files(rank, engine);
    if (const auto path = rank.journal_path(); path && format::has_unshared_window(format::JournalReader(*path))) {
      verdict.text += fmt::format("; {}", format::kUnsharedWindowNote);
    }
    if (engine == recording::Engine::Calls) {
      judge_calls_replay(rank, request, pipe, verdict);
    } else {
      // rr repeats every instruction, and so every byte that was sent or written, or it stops.
      replay_with_rr(rank);
      verdict.kind = Verdict::Kind::kMatches;
    }
  } catch (const std::exception& error) {
    verdict.kind = Verdict::Kind::kFails;
    verdict.text = error.what();
  }
  return verdict;
}

std::string encode(const Verdict& verdict) {
  format::FieldEncoder out;
  out.number(static_cast<uint64_t>(verdict.kind)).text(verdict.text).text(verdict.engine).text(verdict.reason);
  out.number(verdict.differences).number(verdict.call).text(verdict.function).text(verdict.location);
  return out.text(verdict.difference).text(verdict.ignored_edits).string();
}

Verdict decode_verdict(int rank, std::string_view bytes) {
  format::FieldDecoder in(format::text_bytes(bytes));
  const auto text = [&] { return std::string(in.text()); };
  return {rank,        static_cast<Verdict::Kind>(in.number()),
          text(),      text(),
          text(),      in.number(),
          in.number(), text(),
          text(),      text(),
          text()};
}

// One rank's replay, in a process of its own, since a replay uses its process's standard output.
class Verifier {
 public:
  Verifier(const recording::Recording& recording, int rank, const ReplayRequest& request) : rank_(rank) {
    Channel text = make_pipe();
    pid_ = fork();
    if (pid_ < 0) throw system_error("cannot start the replay of rank {}", rank);
    text_ = std::move(pid_ == 0 ? text.write_end : text.read_end);
    if (pid_ > 0) return;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const Fd nowhere(open("/dev/null", O_WRONLY | O_CLOEXEC));
    dup2(nowhere.get(), STDOUT_FILENO);
    dup2(nowhere.get(), STDERR_FILENO);
    _exit(write_all(text_.get(), encode(replay_unseen(recording, rank, request, text_.get()))) ? 0 : kFailureStatus);
  }

  int rank() const { return rank_; }
  int fd() const { return text_.get(); }

  // Call it when fd() is readable. Each rank has 100 parts of `progress`.
  std::optional<Verdict> hear(Progress& progress) {
    char first = 0;
    if (read_some(fd(), {&first, 1}).starts_with(kPercentMark)) {
      progress.advance(1);
      --percent_left_;
      return std::nullopt;
    }
    progress.advance(percent_left_);
    const std::string text = first + read_to_end(fd());
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    const Ending ending = Ending::from_wait_status(status);
    if (ending == Ending{}) return decode_verdict(rank_, text);
    return Verdict{.rank = rank_, .text = "its replay was lost to " + ending.describe()};
  }

 private:
  int rank_;
  pid_t pid_;
  Fd text_;
  uint64_t percent_left_ = 100;
};

}  // namespace

void verify_ranks(const recording::Recording& recording, const std::vector<int>& ranks, const ReplayRequest& request,
                  size_t parallel, const std::function<void(const Verdict&)>& report) {
  std::vector<Verifier> running;
  Progress progress("verifying", 100 * ranks.size());
  auto next_reminder = std::chrono::steady_clock::now() + kReminderInterval;
  for (size_t next = 0; next < ranks.size() || !running.empty();) {
    while (next < ranks.size() && running.size() < parallel) running.emplace_back(recording, ranks[next++], request);
    std::vector<pollfd> watched;
    std::vector<int> busy;
    for (const Verifier& verifier : running) {
      watched.push_back({verifier.fd(), POLLIN});
      busy.push_back(verifier.rank());
    }
    progress.advance(0);
    poll(watched.data(), watched.size(), 1000);
    if (std::chrono::steady_clock::now() >= next_reminder) {
      next_reminder = std::chrono::steady_clock::now() + kReminderInterval;
      progress.erase();
      say("{} of {} done; still replaying {}", next - running.size(), ranks.size(), name_ranks(busy));
    }
    for (size_t i = running.size(); i-- > 0;) {
      const std::optional<Verdict> verdict = watched[i].revents != 0 ? running[i].hear(progress) : std::nullopt;
      if (!verdict) continue;
      progress.erase();
      report(*verdict);
      next_reminder = std::chrono::steady_clock::now() + kReminderInterval;
      running.erase(running.begin() + static_cast<ptrdiff_t>(i));
    }
  }
}

}  // namespace mpirr::replay
