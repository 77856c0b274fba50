#include "launcher/rank_watcher.h"

#include <fcntl.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "base/error.h"
#include "base/quantities.h"
#include "base/text.h"
#include "format/layout.h"
#include "journal/stacks/control.h"
#include "launcher/abort_order.h"
#include "launcher/notices.h"
#include "pmi_proxy/vocabulary.h"

namespace mpirr::launcher {
namespace {

using namespace std::chrono_literals;
using recording::EndedBy;

constexpr auto kWatchTick = 100ms;
constexpr auto kTightTick = 5ms;
constexpr auto kLongestStackSaving = 5s;
constexpr auto kGentleKillGrace = 3s;  // The rank may block that signal.
// A dying launcher closes the socket and kills the front in either order, and the rank must not take the blame.
constexpr auto kHangUpDelay = 1s;
// Ranks start at different moments, and the first to exit has the launcher kill those whose time is not yet up.
constexpr auto kTimeoutGrace = 1s;

// Whether this process has been sent the signal too, now or within the time.
bool take_own_signal(int number, std::chrono::nanoseconds limit) {
  const sigset_t one = signal_set({number});
  const timespec time{.tv_sec = 0, .tv_nsec = limit.count()};
  return sigtimedwait(&one, nullptr, &time) == number;
}

}  // namespace

RankWatcher::RankWatcher(const Plan& plan, RankProcess& rank, RankProxy* proxy, Audit* audit, Escort* escort,
                         int from_front)
    : plan_(plan), rank_(rank), proxy_(proxy), audit_(audit), escort_(escort), from_front_(from_front) {
  if (plan.request.timeout) deadline_ = Clock::now() + *plan.request.timeout;
}

void RankWatcher::run() {
  while (!rank_.has_ended()) {
    std::array<pollfd, 3> watched{
        {{rank_.exit_fd(), POLLIN}, {from_front_, POLLIN}, {proxy_ != nullptr ? proxy_->event_fd() : -1, POLLIN}}};
    poll(watched.data(), watched.size(), (space_.is_tight() ? kTightTick : kWatchTick).count());
    if (watched[0].revents != 0) break;
    if (watched[1].revents != 0) hear_front();
    if (watched[2].revents != 0) hear_proxy();
    rank_.reap_orphans();
    if (!intervention_) check_limits();
    if (!intervention_ && escort_ != nullptr && escort_->look(rank_)) halt_for_escort();
    if (!intervention_ && audit_ != nullptr) audit_->look(rank_);
    if (plan_.recorder && !plan_.recorder->counters) spin_notice_.look(rank_, plan_);
    if (Clock::now() >= hang_up_time_) proxy_->hang_up();
    if (Clock::now() >= kill_time_) kill_rank();
  }
  if (!intervention_) time_ns_ = wall_clock_ns();
  if (proxy_ != nullptr) hear_proxy();
  if (intervention_) rank_.kill_all();
  if (proxy_ != nullptr) proxy_->hang_up();
}

void RankWatcher::kill_rank() {
  const bool is_gentle = plan_.recorder && !std::exchange(has_tried_gently_, true);
  if (is_gentle) kill_time_ = Clock::now() + kGentleKillGrace;
  rank_.kill_all(is_gentle ? journal::kGentleKillSignal : SIGKILL);
}

void RankWatcher::hear_front() {
  std::array<char, 64> buffer{};
  const std::string_view numbers = read_some(from_front_, buffer);
  if (numbers.empty()) {
    from_front_ = -1;
    end_for_launcher();
  }
  for (const unsigned char number : numbers) {
    if (number == kAbortAheadSignal || number == kCloseNowSignal) {
      expects_abort_ = expects_abort_ || intervention_ != EndedBy::Itself;
      if (number == kCloseNowSignal) end_for_launcher();
      continue;
    }
    if (number == SIGTERM && !intervention_ && is_time_up_elsewhere()) {
      intervene(EndedBy::Timeout);
      save_stacks();
    }
    launcher_signals_.insert(number);
    // Slurm signals every process of a step, so the rank has had its own.
    if (plan_.placement.launcher != "slurm" || !take_own_signal(number, 100ms)) rank_.signal(number);
  }
}

void RankWatcher::end_for_launcher() {
  const bool wants_stacks = plan_.request.timeout && !intervention_;
  intervene(is_time_up_elsewhere() ? EndedBy::Timeout : EndedBy::Launcher);
  if (wants_stacks) save_stacks();
}

void RankWatcher::hear_proxy() {
  const pmi::Relay& relay = proxy_->stop();
  if (relay.held_abort() && !intervention_ && !expects_abort_ && escort_ == nullptr) announce_abort(plan_);
  // MPICH 4 waits for the kill, and would report a closed socket as a fault. MPICH 5.0.2 runs on until it comes.
  if (relay.held_abort()) return intervene(EndedBy::Itself);
  hang_up_time_ = Clock::now() + (relay.rank_has_finalized() ? 0s : kHangUpDelay);
}

void RankWatcher::check_limits() {
  if (Clock::now() >= deadline_) {
    intervene(EndedBy::Timeout, kLongestStackSaving);
    const Fd mark(open((plan_.job_directory / format::kTimeoutMarkName).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC,
                       S_IRUSR | S_IWUSR));
    save_stacks();
    kill_time_ = Clock::now() + kTimeoutGrace;
  } else if (const auto reason = space_.reason_to_stop()) {
    intervene(EndedBy::SizeLimit);
    notes_.push_back(fmt::format("ended the job because {}", *reason));
    say_once(plan_, fmt::format("rank {}: {}", plan_.placement.rank, notes_.back()));
    save_stacks();
    // While the rank is frozen: at its death, a peer's own error would decide the job's status.
    if (proxy_ != nullptr && plan_.placement.launcher == "hydra") proxy_->abort_job(kFailureStatus);
  }
}

void RankWatcher::halt_for_escort() {
  intervene(EndedBy::Launcher);
  save_stacks();
  kill_time_ = Clock::now() + escort_->halt(rank_);
}

// Each rank's time counts from its own start, and the first to exit has the launcher end the others.
bool RankWatcher::is_time_up_elsewhere() const {
  if (!plan_.request.timeout) return false;
  return Clock::now() + kTimeoutGrace > deadline_ || fs::exists(plan_.job_directory / format::kTimeoutMarkName);
}

void RankWatcher::intervene(EndedBy who, Clock::duration delay) {
  if (!has_tried_gently_) kill_time_ = std::min(kill_time_, Clock::now() + delay);
  if (intervention_) return;
  intervention_ = who;
  // Now, since the first rank to end has the launcher stop listening.
  if (who == EndedBy::Timeout && plan_.placement.rank == plan_.request.speaker()) {
    say("ending the job after {}; next: mpirr why {}", format_duration(*plan_.request.timeout),
        shell_quote(plan_.job_directory.string()));
  }
  time_ns_ = wall_clock_ns();
}

void RankWatcher::save_stacks() {
  if (!plan_.is_recorded()) return;
  const journal::StackRequest request(rank_.processes(), plan_.rank_directory);
  const auto limit = Clock::now() + kLongestStackSaving;
  while (!request.is_done() && Clock::now() < limit) std::this_thread::sleep_for(5ms);
}

void RankWatcher::explain(const Ending& ending, recording::RankEnd& end) {
  end.ending = ending;
  end.time_ns = time_ns_;
  end.notes = notes_;
  if (ending.signal != 0 && take_own_signal(ending.signal, 0ns)) launcher_signals_.insert(ending.signal);
  const auto was_sent = [&](int number) { return launcher_signals_.contains(number); };

  if (intervention_ == EndedBy::Itself) {
    end.abort_code = pmi::abort_code(*proxy_->stop().held_abort());
    // Whether the library exits or waits for our kill differs by version, and the job's status is the same.
    if (ending.signal == SIGKILL) end.ending = {.exit_code = end.abort_code.value_or(1) & 0xff};
  } else if (intervention_ && ending != Ending{} && !is_fault(ending.signal)) {
    // The rank may also have failed at the loss of a peer that was killed a moment sooner.
    end.ended_by = *intervention_;
  }
  const bool was_told_to_end = was_sent(SIGTERM) || was_sent(SIGINT) || was_sent(SIGHUP);
  if (end.ended_by == EndedBy::Itself && !end.abort_code &&
      (was_sent(ending.signal) || (was_told_to_end && ending.exit_code != 0))) {
    end.ended_by = EndedBy::Launcher;
  }
}

}  // namespace mpirr::launcher
