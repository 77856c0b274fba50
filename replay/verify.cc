#include "replay/verify.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/rank_list.h"
#include "base/text.h"
#include "replay/calls_replay.h"
#include "replay/replay.h"
#include "replay/rr_replay.h"

namespace mpirr::replay {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{10'000};

// A replay reads only what its own engine needs, which under rr is all that has a seal.
void check_other_files(const recording::RecordedRank& rank, recording::Engine engine) {
  if (engine != recording::Engine::Rr) rank.check_seals();
  if (const auto journal = rank.journal_path()) recording::JournalReader(*journal).verify();
}

std::string replay_unseen(const recording::RecordedRank& rank, const ReplayRequest& request) {
  const recording::Engine engine = choose_engine(rank, request);
  check_other_files(rank, engine);
  std::vector<std::string> remarks{fmt::format("{}, {}", recording::engine_name(engine), rank.ending().describe())};
  if (engine == recording::Engine::Rr) {
    replay_with_rr(rank);
    return remarks.front();
  }
  CallsReplay replay(rank, request);
  const CallsOutcome outcome = replay.run(CallsOutput::Discarded);
  const CallsVerdict verdict = replay.judge(outcome);
  if (!verdict.matches) throw Error("{}", verdict.message);
  if (!request.engine && rank.start.engine == recording::Engine::Rr) {
    remarks.push_back("rr cannot replay it: " + rr_obstacle(rank).value_or(""));
  }
  if (!outcome.caveat.empty()) remarks.push_back(outcome.caveat);
  for (const journal::Report& report : replay.reports()) {
    if (goes_on(report.reason)) remarks.push_back(replay.describe(report));
  }
  return join(remarks, "; ");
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
    try {
      write_all(text_.get(), replay_unseen(recording.rank(rank), request));
      _exit(0);
    } catch (const std::exception& error) {
      write_all(text_.get(), error.what());
      _exit(kFailureStatus);
    }
  }

  int rank() const { return rank_; }
  int done_fd() const { return text_.get(); }

  Verdict collect() {
    const std::string text = read_to_end(text_.get());
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
    const Ending ending = Ending::from_wait_status(status);
    return {rank_, ending == Ending{}, text.empty() ? "its replay was lost to " + ending.describe() : text};
  }

 private:
  int rank_;
  pid_t pid_;
  Fd text_;
};

}  // namespace

void verify_ranks(const recording::Recording& recording, const std::vector<int>& ranks, const ReplayRequest& request,
                  size_t parallel, const std::function<void(const Verdict&)>& report) {
  std::vector<Verifier> running;
  for (size_t next = 0; next < ranks.size() || !running.empty();) {
    while (next < ranks.size() && running.size() < parallel) running.emplace_back(recording, ranks[next++], request);
    std::vector<pollfd> watched;
    std::vector<int> busy;
    for (const Verifier& verifier : running) {
      watched.push_back({verifier.done_fd(), POLLIN});
      busy.push_back(verifier.rank());
    }
    if (poll(watched.data(), watched.size(), kProgressInterval.count()) == 0) {
      say("{} of {} done; still replaying {}", next - running.size(), ranks.size(), name_ranks(busy));
    }
    for (size_t i = running.size(); i-- > 0;) {
      if (watched[i].revents == 0) continue;
      report(running[i].collect());
      running.erase(running.begin() + static_cast<ptrdiff_t>(i));
    }
  }
}

}  // namespace mpirr::replay
