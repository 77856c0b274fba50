#include "rerun/rank_escort.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstddef>

#include "base/error.h"
#include "base/procfs.h"
#include "base/quantities.h"
#include "base/text.h"
#include "format/once.h"
#include "journal/stacks/control.h"

namespace mpirr::rerun {
namespace {

using namespace std::chrono_literals;
using journal::ReplayProgress;
using std::chrono::milliseconds;

// How much longer than in the recording a step may take. A job that is ended in error loses hours, and one that is
// stuck for longer than it need be only minutes. docs/rerun.md states these.
constexpr int kSlowdown = 10;
constexpr int kSlowdownWithTools = 100;
constexpr auto kSlackInCall = 10s;
constexpr auto kSlackOutside = 20s;
constexpr auto kSlackForServers = 60s;  // Of the launcher and of file systems.

constexpr auto kMomentOfStillness = 1s;
// For a rank that was killed as it computed, and may have done so for hours: enough to get into its loop.
constexpr auto kLongestTail = 2s;
constexpr auto kTimeForToolsResults = 60s;

bool has_moved(const ReplayProgress& before, const ReplayProgress& now) {
  return before.served_calls != now.served_calls || before.open_calls != now.open_calls || before.gate != now.gate ||
         before.threads_in_last_call != now.threads_in_last_call;
}

// Other tracers, such as strace and rr, let the rank go on by themselves.
bool is_in_debugger(pid_t pid) {
  if (process_state(pid).value_or(ProcessState{}).state == 'T') return true;
  const std::string tracer = labelled_value(fmt::format("/proc/{}/status", pid), "TracerPid");
  const std::string name = labelled_value(fmt::format("/proc/{}/status", tracer), "Name");
  return contains(name, "gdb") || contains(name, "lldb") || contains(name, "tvdsvr");
}

}  // namespace

RankEscort::RankEscort(LiveRank& rank, Liaison& liaison)
    : rank_(rank), liaison_(liaison), output_(rank.replay.check_output(outcome_.calls.output.caveat)) {}

std::string_view RankEscort::pass_output(std::string_view piece) {
  const std::lock_guard lock(output_mutex_);
  return output_ ? output_->pass(piece, [&] { return rank_.replay.stop_report().has_value(); }) : piece;
}

bool RankEscort::look(const launcher::RankProcess& process) {
  const Order order = liaison_.order();
  const ReplayProgress progress = rank_.replay.progress();
  const auto now = Clock::now();
  const bool is_moving = has_moved(std::exchange(progress_, progress), progress);
  is_held_ = !is_moving && (is_held_ || now - moved_ > kMomentOfStillness / 2) && is_debugged(process);
  if (is_moving) due_.reset();
  if (is_moving || (is_held_ && stage_ == Note::Stage::kRunning)) moved_ = now;
  motion_ += is_moving ? 1 : 0;
  if (!due_ && now - moved_ > kMomentOfStillness) due_ = find_due_call(rank_.replay.journal(), rank_.end, progress);
  pass_on_reports();
  open_gate(order.gate);
  stage_ = find_stage(progress, now - moved_);

  // Where there are threads, others may be computing.
  const bool only_waits = due_ && (stage_ == Note::Stage::kDying || (due_->is_open && progress.has_threads == 0));
  const bool is_overdue = only_waits || (due_ && now - moved_ > patience(false));
  const bool is_at_end = stage_ > Note::Stage::kRunning;
  const std::vector<pid_t> programs = is_at_end ? programs_of(process) : std::vector<pid_t>();
  const bool has_debugger = is_held_ || (is_at_end && is_debugged(process));
  liaison_.post([&](Note& note) {
    note.stage = stage_;
    note.pid = programs.empty() ? process.pid() : programs.front();
    note.motion = motion_;
    note.is_debugged = has_debugger;
    note.is_overdue = is_overdue;
    note.due_ns = due_ ? due_->time_ns : 0;
    note.patience_ms = only_waits ? patience(true).count() : 0;
  });
  if (order.stage < Order::Stage::kHalt) return false;
  outcome_.was_halted = true;
  if (order.stuck_rank == rank_.plan.placement.rank) {
    outcome_.stuck = due_ ? *due_ : find_due_call(rank_.replay.journal(), rank_.end, progress);
    outcome_.stood_still = now - moved_;
  }
  return true;
}

void RankEscort::pass_on_reports() {
  for (const std::vector<journal::Report> all = rank_.replay.reports(); reports_heard_ < all.size(); ++reports_heard_) {
    const journal::Report& report = all[reports_heard_];
    has_parked_thread_ |= is_recorded_end(report.reason);
    if (!goes_on(report.reason) && !is_recorded_end(report.reason)) outcome_.time_ns = wall_clock_ns();
    if (report.reason != journal::StopReason::kWarning) continue;
    std::string topic = report.text;
    std::erase_if(topic, [](unsigned char letter) { return std::isdigit(letter) != 0; });
    if (format::is_first_to_say(rank_.setting.job_scratch, topic))
      say("rank {}: {}", rank_.plan.placement.rank, rank_.replay.describe(report));
  }
}

void RankEscort::open_gate(Order::Gate gate) {
  const bool is_ours = gate == Order::Gate::kAll ||
                       (gate == Order::Gate::kThoseInCalls && rank_.end.call && !rank_.end.call->abort_code);
  if (!is_ours || is_gate_open_ || progress_.gate != ReplayProgress::kReached) return;
  const fs::path path = fs::path(rank_.replay.settings().scratch) / journal::kProgressName;
  const Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  const uint64_t value = ReplayProgress::kOpen;
  is_gate_open_ = pwrite(file.get(), &value, sizeof value, offsetof(ReplayProgress, gate)) == sizeof value;
}

Note::Stage RankEscort::find_stage(const ReplayProgress& progress, Clock::duration still) {
  using enum Note::Stage;
  const RecordedEnd& end = rank_.end;
  if (progress.gate == ReplayProgress::kReached && !is_gate_open_) return kAtGate;
  if (progress.served_calls < rank_.replay.journal().header().finished_calls) return kRunning;
  const bool is_in_last_calls = progress.threads_in_last_call >= end.waiting_threads;
  const bool has_stopped = is_in_last_calls && (progress.threads_in_last_call > 0 || has_parked_thread_);
  outcome_.is_in_tail = !has_stopped;
  if (end.is_own) return has_stopped ? kDying : kRunning;
  if (!is_in_last_calls) return kRunning;

  const bool has_printed_all = [&] {
    const std::lock_guard lock(output_mutex_);
    return !output_ || output_->is_complete();
  }();
  const bool only_waits = has_stopped && progress.has_threads == 0;
  if (has_printed_all)
    return only_waits || still > std::min<Clock::duration>(end.tail, kLongestTail) ? kSettled : kRunning;
  return still > (only_waits ? kMomentOfStillness : patience(false) / 2) ? kSettled : kRunning;
}

milliseconds RankEscort::patience(bool is_in_call) const {
  const RerunRequest& request = rank_.setting.request;
  // A call may have to wait for a rank that is slowed down.
  const bool has_tool = is_in_call ? request.under || request.uses_rr() : rank_.is_wrapped || rank_.plan.recorder;
  const format::CallRecord* call = due_ && due_->call ? &*due_->call : nullptr;
  const bool needs_servers =
      progress_.served_calls == 0 ||
      (call != nullptr && (call->kind == format::CallKind::kInit || call->function.starts_with("MPI_File")));
  const milliseconds slack = needs_servers ? kSlackForServers : is_in_call && !has_tool ? kSlackInCall : kSlackOutside;
  const int slowdown = has_tool || request.executable ? kSlowdownWithTools : kSlowdown;
  return slack + std::chrono::duration_cast<milliseconds>(due_ ? due_->took : rank_.end.tail) * slowdown;
}

bool RankEscort::is_debugged(const launcher::RankProcess& process) const {
  // valgrind's own gdb server is no tracer.
  if (rank_.replay.may_prompt() ||
      (rank_.is_wrapped && contains(rank_.setting.request.under.value_or(""), "--vgdb-error")))
    return true;
  return std::ranges::any_of(process.processes(), is_in_debugger);
}

// None under valgrind, which is the program's process itself.
std::vector<pid_t> RankEscort::programs_of(const launcher::RankProcess& process) const {
  std::vector<pid_t> programs = process.processes();
  std::erase_if(programs, [&](pid_t pid) {
    std::error_code has_ended;
    return fs::read_symlink(fmt::format("/proc/{}/exe", pid), has_ended) != rank_.replay.settings().executable;
  });
  return programs;
}

// A tool writes its results when the program dies of a signal that it can see.
milliseconds RankEscort::halt(const launcher::RankProcess& process) {
  if (!rank_.is_wrapped) return 0ms;
  std::vector<pid_t> programs = programs_of(process);
  if (programs.empty()) programs = process.processes();
  for (const pid_t pid : programs) kill(pid, journal::kGentleKillSignal);
  return is_debugged(process) ? 0ms : kTimeForToolsResults;
}

void RankEscort::note_end(recording::RankEnd& end) {
  pass_on_reports();
  if (outcome_.time_ns == 0) outcome_.time_ns = end.time_ns;
  const recording::RecordedRank& recorded = rank_.recorded;
  const bool was_ended = end.ended_by == recording::EndedBy::Launcher || (outcome_.was_halted && rank_.is_wrapped);
  // An abort under PMIx passes no proxy, and has the launcher end all ranks, the one that asked included.
  const bool has_aborted =
      is_gate_open_ && rank_.end.call && rank_.end.call->abort_code && rank_.replay.progress().threads_in_last_call > 0;
  outcome_.was_interrupted = was_ended && !outcome_.was_halted && !has_aborted;
  outcome_.was_halted = was_ended && !has_aborted;
  outcome_.is_at_end = stage_ >= Note::Stage::kDying && !outcome_.stuck;
  if (has_aborted && !end.abort_code) end.ending = recorded.ending();
  outcome_.calls.ending = end.ending;
  outcome_.calls.was_halted = outcome_.was_halted;
  if (output_) outcome_.calls.output = output_->conclude(!was_ended && !rank_.replay.stop_report());

  // The new recording is to tell of the same ending.
  if (!outcome_.was_halted || !outcome_.is_at_end || rank_.end.is_own) return;
  end.ending = recorded.ending();
  end.ended_by = recorded.end ? recorded.end->ended_by : recording::EndedBy::Launcher;
}

}  // namespace mpirr::rerun
