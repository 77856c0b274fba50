#include "debugger/debugged_rank.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <deque>

#include "base/error.h"
#include "base/text.h"
#include "debugger/machines/native_machine.h"
#include "debugger/machines/rr_machine.h"
#include "format/call_reader.h"
#include "format/journal_encoding.h"
#include "format/layout.h"
#include "replay/crash_check.h"
#include "replay/replay.h"
#include "replay/rr_replay.h"
#include "rr/mappings.h"

namespace mpirr::debugger {
namespace {

std::string describe_call(const format::CallRecord& call, analysis::RankJournal& journal) {
  std::string text = fmt::format("{} at {}", journal.describe(call), journal.locate(call.site).describe());
  if (call.matched) text += fmt::format(", from source {} with tag {}", call.matched->peer, call.matched->tag);
  if (call.folded) text += fmt::format(", {} times", call.repeats);
  return call.finished ? text : text + ", which never returned";
}

std::string describe_origin(const NanOrigin& origin) {
  if (origin.is_certain) return fmt::format("the next instruction makes the NaN that call {} sends", origin.sent_by);
  return "the next instruction is the rank's first invalid operation; " +
         (origin.sent_by == 0 ? "it never sends a NaN"
                              : fmt::format("the NaN that call {} sends may be another", origin.sent_by));
}

bool has_same_content(const fs::path& one, const fs::path& other) {
  std::error_code absent;
  if (!fs::is_regular_file(one, absent) || access(one.c_str(), R_OK) != 0) return false;
  return fs::equivalent(one, other, absent) ||
         (fs::file_size(one) == fs::file_size(other) && recording::seal_of(one) == recording::seal_of(other));
}

}  // namespace

DebuggedRank::DebuggedRank(recording::RecordedRank rank, const replay::ReplayRequest& request, Console& console)
    : rank_(std::move(rank)),
      engine_(replay::choose_engine(rank_, request)),
      is_other_build_(request.executable.has_value()) {
  if (rank_.journal_path()) journal_.emplace(rank_, resolver_);
  const auto process = journal_ ? journal_->reader().process() : std::nullopt;
  const ThreadId pid = process ? static_cast<ThreadId>(process->pid) : 1;
  replay::warn_of_missing_data(rank_, engine_);
  if (engine_ == recording::Engine::Calls)
    replay_.emplace(rank_, request, replay::CallsStarter::Debugger).warn_of_addresses();
  cursor_.emplace(replay_ ? start_native_machine(replay_->launch(), rank_.start.terminal, pid, console)
                          : start_rr_machine(rank_, console),
                  rank_.ending().signal, console);
}

void DebuggedRank::check(const recording::RecordedRank& rank, const Destination& destination) {
  if (destination.kind != Destination::Kind::Call) return;
  const format::JournalReader journal(analysis::journal_path(rank));
  if (destination.call <= journal.header().last_call) return;
  throw Error("rank {} has no call {}: its journal ends with call {}", rank.start.rank, destination.call,
              journal.header().last_call);
}

// Its wait may have been hours of polling, or the library's way out of MPI_Abort. The program itself did nothing there.
std::optional<uint64_t> DebuggedRank::call_it_waited_in() const {
  const int signal = rank_.ending().signal;
  if (!journal_ || (rank_.failed_by_itself() && signal != 0 && signal != SIGKILL)) return std::nullopt;
  const std::vector<format::UnfinishedCall> unfinished = journal_->reader().unfinished_calls();
  if (unfinished.empty() || unfinished.back().is_brief) return std::nullopt;
  if (unfinished.back().stamp.number != journal_->reader().header().last_call) return std::nullopt;
  // A trace that was cut for an earlier reason does not reach the call.
  if (engine_ == recording::Engine::Rr && replay::is_cut_short(rank_)) return std::nullopt;
  return unfinished.back().stamp.number;
}

MoveResult DebuggedRank::go(const Destination& destination) {
  switch (destination.kind) {
    case Destination::Kind::Unchanged: cursor().runner(); return {};
    case Destination::Kind::Start: return cursor().go_to_start();
    case Destination::Kind::Call: return cursor().go_to_call(destination.call);
    case Destination::Kind::Nan: {
      const NanOrigin origin = cursor().go_to_nan();
      nan_ = {cursor().present().position, describe_origin(origin)};
      return {};
    }
    default: break;
  }
  const std::optional<uint64_t> call = call_it_waited_in();
  return call ? cursor().go_to_call(*call) : cursor().go_to_end();
}

std::string DebuggedRank::describe_present() {
  const TrapRunner::Progress progress = cursor().present().progress;
  const Stop& stop = cursor().stop();
  const std::string who =
      fmt::format("rank {}{}", number(), stop.kind == Stop::Kind::Signal ? " at its " + signal_name(stop.signal) : "");
  if (progress.call == 0 || !journal_) return who + ", before any MPI call";
  const uint64_t wanted = progress.inside != 0 ? progress.inside : progress.call;
  std::string what = "one in a loop of polls";
  for (format::CallReader calls(journal_->reader(), wanted); const format::CallRecord* call = calls.next();) {
    if (call->number > wanted && progress.threads == 0 && progress.inside == 0) break;
    if (call->number != wanted) continue;
    what = describe_call(*call, *journal_);
    break;
  }
  return fmt::format("{}, {} call {}: {}", who, progress.inside != 0 ? "in" : "after", wanted, what) +
         (nan_.first && nan_.first == cursor().present().position ? "\nmpirr: " + nan_.second : "");
}

std::vector<std::string> DebuggedRank::describe_departures() {
  std::vector<std::string> lines;
  if (!replay_) return lines;
  if (const uint64_t call = cursor().present().progress.first_difference) lines.push_back(describe_difference(call));
  if (std::optional<std::string> crash = describe_other_crash()) lines.push_back(std::move(*crash));
  return lines;
}

std::string DebuggedRank::describe_difference(uint64_t call) {
  std::string& what = differences_[call];
  for (const journal::Report& report : what.empty() ? replay_.value().reports() : std::vector<journal::Report>()) {
    if (report.reason == journal::StopReason::kDifference)
      what = fmt::format(" ({})", replay_.value().describe(report));
  }
  return fmt::format(
      "the replay has differed from the recording since call {}, so values here may not be those of the run{}", call,
      what);
}

// By the rules of `verify`. The stopped thread's stack is searched for the return addresses in turn, which needs no
// unwinder, and can only err towards yes.
bool DebuggedRank::stands_at(const recording::SavedStack& crash) {
  constexpr size_t kComparedFrames = 4, kMostSearchedBytes = 64 << 20;
  TrapRunner& runner = cursor().runner();
  const Address pc = runner.registers().pc(), sp = runner.registers().sp();
  const std::vector<Mapping> mappings = runner.machine().mappings();
  const auto stack = std::ranges::find_if(mappings, [&](const Mapping& one) { return one.span.holds(sp); });
  if (stack == mappings.end() || !stack->is_writable || stack->span.end - sp > kMostSearchedBytes) return true;
  const std::string bytes = runner.machine().read(sp, stack->span.end - sp);
  const std::vector<LoadedModule> modules = runner.image().modules();
  const recording::StackFrame* cycle = replay::runaway_frame(crash);
  const auto frames = cycle != nullptr ? std::span(cycle, 1) : replay::telling_frames(crash);
  for (size_t depth = 0, at = 0; depth < std::min(frames.size(), kComparedFrames); ++depth) {
    const recording::StackFrame& frame = frames[depth];
    const auto library = std::ranges::find(modules, file_name(frame.module.path),
                                           [](const LoadedModule& one) { return file_name(one.name); });
    const Address bias = library != modules.end() ? library->bias : modules.front().bias;
    if (depth == 0 && replay::is_same_place(frame, {frame.module, pc - bias}, rank_, resolver_)) continue;
    at = bytes.find(format::as_text(format::bytes_of(bias + frame.address + 1)), at);
    if (at++ == std::string::npos) return false;
  }
  return true;
}

std::optional<std::string> DebuggedRank::describe_other_crash() {
  const StopRecord& present = cursor().present();
  if (present.stop.kind != Stop::Kind::Signal || (!is_fault(present.stop.signal) && present.stop.signal != SIGABRT) ||
      cursor().is_lost() || cursor().is_altered())
    return std::nullopt;
  // A handler may raise it again, from a stack of its own.
  if (present.progress.call == recorded_crash_call_) return std::nullopt;
  const std::string denial =
      fmt::format("the recorded rank {} did not die of a {} here", number(), signal_name(present.stop.signal));
  const uint64_t last_call = journal_ ? journal_->reader().header().last_call : 0;
  const auto crash = recording::last_crash(recording::read_stacks(rank_));
  if (crash && crash->signal == present.stop.signal) {
    if (!is_other_build_ && !stands_at(*crash)) {
      const recording::StackFrame& top = replay::telling_frames(*crash).front();
      return fmt::format("{}, but in {}", denial,
                         resolver_.instruction(rank_, top.module, top.address).describe_with_function());
    }
  } else if (rank_.ending().signal != present.stop.signal) {
    return fmt::format("{}; it ended with {}", denial, rank_.ending().describe());
  }
  // Other threads may have gone on calling, and so may a handler that ends the job.
  if (present.progress.call < last_call && present.progress.threads == 0 &&
      rank_.ending().signal == present.stop.signal)
    return fmt::format("{}; it went on to call {}", denial, last_call);
  recorded_crash_call_ = present.progress.call;
  return std::nullopt;
}

std::string DebuggedRank::list_calls(uint64_t middle, uint64_t count) {
  if (!journal_) throw Error("rank {} has no journal: {}", number(), rank_.why_no_journal());
  const uint64_t present = cursor().present().progress.call;
  std::deque<format::CallRecord> chosen;
  uint64_t later = 0;
  const uint64_t first = std::min(middle, journal_->reader().header().last_call);
  for (format::CallReader calls(journal_->reader(), first - std::min(first, count));
       const format::CallRecord* call = calls.next();) {
    if (call->number > middle && later++ >= count / 2 && chosen.size() == count) break;
    chosen.push_back(*call);
    if (chosen.size() > count) chosen.pop_front();
  }
  std::vector<std::string> lines;
  lines.reserve(chosen.size());
  for (const format::CallRecord& call : chosen) {
    lines.push_back(
        fmt::format("{:2} {:>6}  {}", call.number == present ? "=>" : "", call.number, describe_call(call, *journal_)));
  }
  return join(lines, "\n");
}

std::optional<Ending> DebuggedRank::own_ending() {
  if (engine_ == recording::Engine::Calls) return cursor().present().stop.ending;
  return replay::describe_early_end(rank_) ? std::nullopt : std::optional(rank_.ending());
}

std::string DebuggedRank::describe_end() {
  if (const std::optional<Ending> ending = own_ending()) {
    if (ending == rank_.ending())
      return fmt::format("rank {} ends here with {}, as recorded", number(), ending->describe());
    return fmt::format("the replay ends here with {}, but rank {} ended with {}", ending->describe(), number(),
                       rank_.ending().describe());
  }
  if (engine_ == recording::Engine::Rr) return replay::describe_early_end(rank_).value_or("");
  const std::string& message = cursor().runner().end_message();
  return fmt::format("the replay of rank {} ends here: {}", number(),
                     message.empty() ? "it runs another program" : printable(message));
}

fs::path DebuggedRank::executable() {
  fs::path running = cursor().runner().machine().executable();
  if (replay_) return running;
  if (const auto known = best_copies_.find(running); known != best_copies_.end()) return known->second;
  for (const rr::MappedFile& file : rr::read_mapped_files(rank_.directory / format::kTraceName)) {
    if (fs::path(file.backing).filename() == running.filename()) return best_copy(file.path, running);
  }
  return running;
}

std::vector<LoadedModule> DebuggedRank::modules() {
  std::vector<LoadedModule> modules = cursor().runner().image().modules();
  const std::vector<Mapping> mappings = cursor().runner().machine().mappings();
  const auto process = journal_ ? journal_->reader().process() : std::nullopt;
  for (LoadedModule& module : modules) {
    if (!contains(module.name, "/")) continue;
    module.name = ((process ? process->directory : rank_.start.directory) / fs::path(module.name)).lexically_normal();
    // Only its code is sure to be mapped from a file under rr.
    const auto mapped = std::ranges::find_if(mappings, [&](const Mapping& one) {
      return one.is_executable && Span{module.bias, module.dynamic}.holds(one.span.begin);
    });
    if (mapped != mappings.end() && fs::is_regular_file(quiet_status(mapped->path)))
      module.name = best_copy(module.name, mapped->path);
  }
  return modules;
}

// gdb finds a file's scripts and separate debug information by its path, so the recorded one is best while it holds
// what the replay has mapped. Any other build would show wrong values.
fs::path DebuggedRank::best_copy(const fs::path& recorded, const fs::path& mapped) {
  const auto [entry, is_new] = best_copies_.try_emplace(mapped, mapped);
  if (!is_new) return entry->second;
  for (const fs::path& path : {recorded, rank_.directory / symbols::kModuleRootName / recorded.relative_path()}) {
    if (has_same_content(path, mapped)) return entry->second = path;
  }
  return mapped;
}

}  // namespace mpirr::debugger
