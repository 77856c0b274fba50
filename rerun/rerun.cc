#include "rerun/rerun.h"

#include <unistd.h>

#include <array>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "launcher/front.h"
#include "launcher/job_end.h"
#include "launcher/keeper.h"
#include "rerun/admission.h"
#include "rerun/files.h"
#include "rerun/liaison.h"
#include "rerun/rank_escort.h"

namespace mpirr::rerun {
namespace {

using namespace std::chrono_literals;

// For another rank to have the launcher end the job. An exit that came sooner would decide its status.
constexpr auto kTimeForEnder = 3s;

// One rank's part in a rerun, from the first order to the last.
class Keeper {
 public:
  Keeper(const Setting& job, const Board& board, pmi::LauncherLink* link, int from_front)
      : job_(job), board_(board), link_(link), from_front_(from_front), liaison_(board, job.request, job.placement) {}

  Ending run(const sigset_t& signal_mask) {
    Note last;
    try {
      take_part(signal_mask, last);
    } catch (const std::exception& error) {
      last.fault = {.text = error.what()};
      last.fault_kind = Note::Fault::kRefusal;
      last.fault_status = kFailureStatus;
    }
    if (interruption_ != 0) {
      last.ending = Note::Ending::kInterrupted;
      last.status = Ending{.signal = interruption_}.status();
    }
    last.can_abort = link_ != nullptr && job_.placement.launcher == "hydra" && !has_finalized();
    liaison_.post([&](Note& note) {
      last.beat = note.beat;
      last.host = note.host;
      last.recorded_host = note.recorded_host;
      last.stage = Note::Stage::kDone;
      note = last;
    });
    if (is_chair()) clear_up();
    const std::optional<Order> order = await(Order::Stage::kLeave, false);
    if (!order) return {.signal = interruption_};
    if (liaison_.has_lost_chair() && job_.placement.local_rank == 0 && interruption_ == 0) {
      say("no word from rank 0 in {}; every rank must run mpirr rerun, and see that on a shared file system",
          shell_quote(board_.job_scratch().parent_path().string()));
    }
    liaison_.leave();
    return end_job(*order, last);
  }

 private:
  [[nodiscard]] bool is_chair() const { return job_.placement.rank == 0; }
  [[nodiscard]] bool has_finalized() { return proxy_ && proxy_->stop().rank_has_finalized(); }

  // Whether the launcher ends the job, now or within the time.
  bool is_interrupted(std::chrono::milliseconds limit) {
    std::array<char, 64> buffer{};
    while (interruption_ == 0 && wait_readable(from_front_, limit)) {
      const std::string_view numbers = read_some(from_front_, buffer);
      if (numbers.empty()) interruption_ = SIGKILL;
      for (const char number : numbers) {
        if (number == SIGTERM || number == SIGINT || number == SIGHUP)
          interruption_ = static_cast<unsigned char>(number);
      }
    }
    return interruption_ != 0;
  }

  // An interrupted keeper still helps to clear up, if there is a chair to do that.
  std::optional<Order> await(Order::Stage stage, bool can_be_interrupted) {
    for (;;) {
      if (std::optional<Order> order = liaison_.await(stage, 100ms)) return order;
      if (is_interrupted(0ms) && (can_be_interrupted || !board_.exists())) return std::nullopt;
    }
  }

  [[nodiscard]] bool may_go_on_to(Order::Stage stage) {
    const std::optional<Order> order = await(stage, true);
    return order && order->stage == stage;
  }

  void open_recording() {
    const RerunRequest& request = job_.request;
    fs::path directory = request.recording;
    if (fs::is_regular_file(quiet_status(directory))) {
      const fs::path unpacked = board_.job_scratch() / "unpacked";
      fs::create_directory(unpacked);
      directory = request.unpack(request.recording, unpacked);
    }
    admit_job(request, {directory, request.recording}, job_.placement,
              launcher::protocol_of(job_.environment, job_.has_pmi));
    liaison_.tell_chair([&](Chair& chair) { chair.admit(directory); });
  }

  void take_part(const sigset_t& signal_mask, Note& last) {
    if (is_chair()) open_recording();
    if (!may_go_on_to(Order::Stage::kPrepare)) return;
    LiveRank rank(job_, {liaison_.order().recording, job_.request.recording});
    RankEscort escort(rank, liaison_);
    liaison_.post([&](Note& note) {
      note.stage = Note::Stage::kReady;
      note.recorded_host = rank.recorded.start.host;
      note.shares_window = rank.habits.shares_window != 0;
    });
    if (!may_go_on_to(Order::Stage::kRun)) return;
    rank.commit(signal_mask);
    working_directory_ = rank.plan.directory;
    if (link_ != nullptr) proxy_.emplace(rank.plan, *link_);
    launcher::keep_rank(rank.plan, proxy_ ? &*proxy_ : nullptr, &escort, from_front_);
    ending_ = judge_rank(rank, escort.outcome(), last);
  }

  void clear_up() {
    await(Order::Stage::kClear, false);
    try {
      if (job_.request.keep_files && !working_directory_.empty())
        keep_files(board_.job_scratch(), working_directory_, *job_.request.keep_files);
    } catch (const std::exception& error) {
      say("not all files were kept: {}", error.what());
    }
    board_.clear();
    liaison_.tell_chair([](Chair& chair) { chair.dismiss(); });
  }

  Ending end_job(const Order& order, const Note& own) {
    const pmi::Relay* relay = proxy_ ? &proxy_->stop() : nullptr;
    const bool is_ender = order.ender == job_.placement.rank;
    const bool has_own_ending =
        !order.is_imposed && (is_ender || own.ending == Note::Ending::kFinalized || order.ender == Order::kNobody);
    if (has_own_ending) {
      if (relay != nullptr && relay->held_abort()) {
        launcher::pass_on_abort(*link_, *relay->held_abort());
      } else if (is_ender && own.can_abort && ending_.exit_code != 0) {
        launcher::abort_job(*link_, ending_.exit_code);  // Hydra may else give the status of a rank that it killed.
      }
      return ending_;
    }
    if (is_ender) {
      launcher::abort_job(*link_, order.status);
    } else if (order.ender != Order::kNobody) {
      is_interrupted(kTimeForEnder);
    }
    return {.exit_code = order.status};
  }

  const Setting& job_;
  const Board& board_;
  pmi::LauncherLink* link_;
  int from_front_;
  Liaison liaison_;
  std::optional<launcher::RankProxy> proxy_;
  fs::path working_directory_;  // Empty unless the rank has run.
  Ending ending_;
  int interruption_ = 0;
};

}  // namespace

int rerun(const std::function<RerunRequest()>& read_request) {
  const pid_t parent = getppid();
  Setting job{.environment = Environment::current()};
  std::optional<pmi::LauncherLink> link = pmi::LauncherLink::open(job.environment);
  job.has_pmi = link.has_value();
  job.placement =
      launcher::find_placement(job.environment, link ? std::function([&] { return link->ask_job_name(); }) : nullptr);
  try {
    job.request = read_request();
    const Board board(job.request.recording, job.placement.job_id);
    job.job_scratch = board.job_scratch();
    if (job.placement.rank == 0) board.create();
    launcher::start_keeper(job.placement.launcher == "none" ? 0 : parent, [&](int from_front, const sigset_t& mask) {
      return Keeper(job, board, link ? &*link : nullptr, from_front).run(mask);
    });
  } catch (const Error& error) {
    // Rank 0 has most likely found the same, and ends the job. If not, the fault is this host's.
    if (job.placement.rank != 0) std::this_thread::sleep_for(kTimeForEnder * (job.placement.local_rank == 0 ? 1 : 2));
    if (job.placement.rank == 0 || job.placement.local_rank == 0) say_line(error.what());
    if (link && job.placement.launcher == "hydra") launcher::abort_job(*link, kFailureStatus);
    return kFailureStatus;
  }
}

}  // namespace mpirr::rerun
