#include "debugger/debugged_rank.h"

#include <csignal>
#include <deque>

#include "base/error.h"
#include "base/text.h"
#include "debugger/native_machine.h"
#include "debugger/rr_machine.h"
#include "recording/call_reader.h"
#include "replay/replay.h"
#include "replay/rr_replay.h"

namespace mpirr::debugger {
namespace {

std::string describe_call(const recording::CallRecord& call, analysis::RankJournal& journal) {
  std::string text = fmt::format("{} at {}", recording::describe(call), journal.locate(call.site).describe());
  if (call.matched) text += fmt::format(", from source {} with tag {}", call.matched->peer, call.matched->tag);
  if (call.folded) text += fmt::format(", {} times", call.repeats);
  return call.finished ? text : text + ", which never returned";
}

}  // namespace

DebuggedRank::DebuggedRank(recording::RecordedRank rank, std::optional<recording::Engine> engine, Host& host)
    : rank_(std::move(rank)), engine_(replay::choose_engine(rank_, {.engine = engine})) {
  if (analysis::has_journal(rank_)) journal_.emplace(rank_, resolver_);
  const auto process = journal_ ? journal_->reader().process() : std::nullopt;
  timeline_.emplace(engine_ == recording::Engine::Rr
                        ? start_rr_machine(rank_, host)
                        : start_native_machine(rank_, process ? static_cast<ThreadId>(process->pid) : 1, host),
                    rank_.ending().signal, host);
}

void DebuggedRank::check(const recording::RecordedRank& rank, const Destination& destination) {
  if (destination.kind != Destination::Kind::Call) return;
  const recording::JournalReader journal(analysis::journal_path(rank));
  if (destination.call <= journal.header().last_call) return;
  throw Error("rank {} has no call {}: its journal ends with call {}", rank.start.rank, destination.call,
              journal.header().last_call);
}

// Its wait may have been hours of polling, or the library's way out of MPI_Abort. The program itself did nothing there.
std::optional<uint64_t> DebuggedRank::call_it_waited_in() const {
  const int signal = rank_.ending().signal;
  if (!journal_ || (rank_.failed_by_itself() && signal != 0 && signal != SIGKILL)) return std::nullopt;
  const std::vector<recording::UnfinishedCall> unfinished = journal_->reader().unfinished_calls();
  if (unfinished.empty() || unfinished.back().stamp.number != journal_->reader().header().last_call)
    return std::nullopt;
  // A trace that was cut for an earlier reason does not reach the call.
  if (engine_ == recording::Engine::Rr) {
    const recording::TraceFacts& facts = rank_.end.value().trace.value();
    if (facts.unplaced && !facts.unplaced_is_final_kill) return std::nullopt;
  }
  return unfinished.back().stamp.number;
}

Halt DebuggedRank::go(const Destination& destination) {
  switch (destination.kind) {
    case Destination::Kind::Unchanged: return {};
    case Destination::Kind::Start: return timeline().go_to_start();
    case Destination::Kind::Call: return timeline().go_to_call(destination.call);
    default: break;
  }
  const std::optional<uint64_t> call = call_it_waited_in();
  return call ? timeline().go_to_call(*call) : timeline().go_to_end();
}

std::string DebuggedRank::describe_present() {
  const Driver::Progress progress = timeline().present().progress;
  const Stop& stop = timeline().stop();
  const std::string who =
      fmt::format("rank {}{}", number(), stop.kind == Stop::Kind::Signal ? " at its " + signal_name(stop.signal) : "");
  if (progress.call == 0 || !journal_) return who + ", before any MPI call";
  const uint64_t wanted = progress.inside != 0 ? progress.inside : progress.call;
  std::string what = "one in a loop of polls";
  for (recording::CallReader calls(journal_->reader()); const recording::CallRecord* call = calls.next();) {
    if (call->number != wanted) continue;
    what = describe_call(*call, *journal_);
    break;
  }
  return fmt::format("{}, {} call {}: {}", who, progress.inside != 0 ? "in" : "after", wanted, what);
}

std::string DebuggedRank::list_calls(uint64_t middle, uint64_t count) {
  if (!journal_) throw Error("rank {} has no journal, since it never initialised MPI", number());
  const uint64_t present = timeline().present().progress.call;
  std::deque<recording::CallRecord> chosen;
  uint64_t later = 0;
  for (recording::CallReader calls(journal_->reader()); const recording::CallRecord* call = calls.next();) {
    if (call->number > middle && later++ >= count / 2 && chosen.size() == count) break;
    chosen.push_back(*call);
    if (chosen.size() > count) chosen.pop_front();
  }
  std::vector<std::string> lines;
  lines.reserve(chosen.size());
  for (const recording::CallRecord& call : chosen) {
    lines.push_back(
        fmt::format("{:2} {:>6}  {}", call.number == present ? "=>" : "", call.number, describe_call(call, *journal_)));
  }
  return join(lines, "\n");
}

std::optional<Ending> DebuggedRank::own_ending() {
  if (engine_ == recording::Engine::Calls) return timeline().present().stop.ending;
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
  const std::string& message = timeline().driver().end_message();
  return fmt::format("the replay of rank {} ends here: {}", number(),
                     message.empty() ? "it runs another program" : printable(message));
}

fs::path DebuggedRank::local_copy(const fs::path& recorded) const {
  const auto process = journal_ && recorded.is_relative() ? journal_->reader().process() : std::nullopt;
  fs::path path = ((process ? process->directory : rank_.start.directory) / recorded).lexically_normal();
  // The calls engine loads files from this machine, whichever they are.
  if (engine_ == recording::Engine::Calls) return path;
  std::error_code ignored;
  for (const fs::path& name : {path, fs::weakly_canonical(path, ignored)}) {
    fs::path packed = rank_.directory / recording::kModuleRootName / name.relative_path();
    if (fs::is_regular_file(packed, ignored)) return packed;
  }
  return path;
}

}  // namespace mpirr::debugger
