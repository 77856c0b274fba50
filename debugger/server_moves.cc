// The packets that move the rank, and the replies that say where it stopped.
#include <csignal>

#include "base/error.h"
#include "base/text.h"
#include "debugger/server.h"

namespace mpirr::debugger {

// A replay has its own signals and its own order of threads, so all that counts is whether a thread is to step.
std::string Server::resume_as_told(std::string_view actions) {
  for (const std::string_view action : split(actions, ';')) {
    if (action[0] != 's' && action[0] != 'S') continue;
    return resume(false,
                  or_stopped(contains(action, ":") ? parse_thread(action.substr(action.find(':') + 1)) : resumed_));
  }
  return resume(false, std::nullopt);
}

std::string Server::resume(bool is_backward, std::optional<ThreadId> step) {
  shows_no_pc_ = false;
  if (const auto result = std::exchange(after_exec_, std::nullopt)) {
    const User::Waiting waiting(user_, &gdb_, User::Waiting::For::Search);
    return report(*result);
  }
  const bool was_lost = cursor().is_lost();
  const bool is_program = !is_backward && !session_.has_planned_move();
  const User::Waiting waiting(user_, &gdb_, is_program ? User::Waiting::For::Program : User::Waiting::For::Search);
  try {
    if (session_.has_planned_move()) return make_planned_move();
    if (is_backward && !step && breakpoints_.code.contains(0)) return report(reverse_to_unnamed_entry());
    if (is_backward && !step && is_landing_an_exception()) return report(reverse_to_throw());
    if (is_backward) return report(cursor().backward(breakpoints_, step));
    if (const std::optional<Ending> ending = has_heard_of_end_ ? session_.rank().own_ending() : std::nullopt) {
      has_exited_ = true;
      return ending->signal != 0 ? fmt::format("X{:02x};process:{:x}", to_gdb_signal(ending->signal), pid_)
                                 : fmt::format("W{:02x};process:{:x}", ending->exit_code, pid_);
    }
    return report(cursor().forward(breakpoints_, step));
  } catch (const Error& error) {
    const char* loss = !was_lost && cursor().is_lost() ? "; the rank cannot be read here again, so use mpirr goto" : "";
    user_.tell(fmt::format("{}: {}{}", is_program ? "cannot go on" : "not moved", error.what(), loss));
    return stop_reply({});
  }
}

// To reverse-step over a function that has no symbol, gdb 13 waits for its entry at address 0, and so would run back to
// the start. The unwinding tables know the entry, and gdb is told that it is at 0. It steps on from there at once.
MoveResult Server::reverse_to_unnamed_entry() {
  const Address pc = cursor().present().registers.pc();
  const Address entry = cursor().runner().image().function_at(pc).begin;
  Breakpoints with_entry = breakpoints_;
  with_entry.code.erase(0);
  with_entry.code[entry].clear();
  const bool steps = entry == 0 || entry == pc;
  const MoveResult result = cursor().backward(with_entry, steps ? std::optional(or_stopped(kAnyThread)) : std::nullopt);
  shows_no_pc_ =
      result.kind == MoveResult::Kind::Trap && !result.watch && (steps || cursor().present().registers.pc() == entry);
  return result;
}

// Whether gdb has stepped back from a handler to the unwinder's jump into it, and means to go on to the unwinder's
// entry.
bool Server::is_landing_an_exception() {
  constexpr std::string_view kJumpThroughRcx = "\xff\xe1";
  const Address pc = cursor().present().registers.pc();
  if (cursor().read(pc, kJumpThroughRcx.size()) != kJumpThroughRcx) return false;
  Image& image = cursor().runner().image();
  const Address entry = image.function_at(pc).begin;
  const auto is_entry = [&](const char* name) { return image.symbol("libgcc_s", name) == entry; };
  return breakpoints_.code.contains(entry) && (is_entry("_Unwind_RaiseException") || is_entry("_Unwind_Resume"));
}

// gdb 13 would wait there for a frame that the exception has swept away, and so run back to the start.
MoveResult Server::reverse_to_throw() {
  const MoveResult result = cursor().backward(breakpoints_, std::nullopt);
  return result.kind == MoveResult::Kind::Trap && !result.watch ? MoveResult{} : result;
}

// After an exec gdb reads the program, the libraries and its breakpoints anew, and resumes.
std::string Server::make_planned_move() {
  const int rank = session_.rank().number();
  const MoveResult result = session_.make_planned_move();
  if (!follows_exec_ || (rank == session_.rank().number() && list_libraries() == libraries_)) return report(result);
  after_exec_ = result;
  breakpoints_ = {.passed_signals = breakpoints_.passed_signals};
  queried_ = resumed_ = kAnyThread;
  return fmt::format("T05exec:{};thread:{};", to_hex(session_.rank().executable().native()),
                     thread_name(cursor().main_thread()));
}

std::string Server::report(const MoveResult& result) {
  has_heard_of_end_ = result.kind == MoveResult::Kind::End;
  if (has_heard_of_end_) user_.tell(session_.rank().describe_end());
  std::vector<std::string> departures = session_.rank().describe_departures();
  for (const std::string& departure : departures) {
    if (std::ranges::count(departures_, departure) == 0) user_.tell("warning: " + departure);
  }
  departures_ = std::move(departures);
  return stop_reply(result);
}

std::string Server::stop_reply(const MoveResult& result) {
  queried_ = kAnyThread;
  int signal = SIGTRAP;
  if (result.kind == MoveResult::Kind::Signal) signal = cursor().stop().signal;
  if (result.kind == MoveResult::Kind::Interrupted) signal = SIGINT;
  if (result.kind == MoveResult::Kind::Moved) signal = 0;
  std::string reply = fmt::format("T{:02x}thread:{};", to_gdb_signal(signal), thread_name(cursor().stop().thread));
  if (result.watch) reply += fmt::format("{}:{:x};", result.watch->reads ? "awatch" : "watch", result.watch->address);
  if (result.kind == MoveResult::Kind::Start) reply += "replaylog:begin;";
  if (result.kind == MoveResult::Kind::End) reply += "replaylog:end;";
  return reply;
}

}  // namespace mpirr::debugger
