#include "debugger/travel/replay_cursor.h"

#include <csignal>

#include "base/error.h"
#include "debugger/travel/position_tracker.h"
#include "debugger/travel/search.h"

namespace mpirr::debugger {
namespace {

constexpr uint64_t kMostEagerSteps = 256;

Tallies tallies_for_run(const Breakpoints& breakpoints, std::optional<ThreadId> step) {
  Tallies tallies = breakpoints.tallies();
  tallies.push_back({{.kind = Trap::Kind::Signal}});
  tallies.push_back({{.kind = Trap::Kind::End}});
  if (step) tallies.push_back({Trap::step(*step)});
  return tallies;
}

MoveResult::Kind result_kind(const Stop& stop) {
  switch (stop.kind) {
    case Stop::Kind::Trap: return MoveResult::Kind::Trap;
    case Stop::Kind::Signal: return MoveResult::Kind::Signal;
    case Stop::Kind::Paused: return MoveResult::Kind::Interrupted;
    default: return MoveResult::Kind::End;
  }
}

// gdb steps off a breakpoint before it goes on. Without that step, the hits of a breakpoint make one leg.
Position without_step_off(const Position& position) {
  const size_t size = position.legs.size();
  if (size < 3) return position;
  const auto& [before, step, after] =
      std::tie(position.legs[size - 3], position.legs[size - 2], position.legs[size - 1]);
  if (before.trap != after.trap || after.trap.kind != Trap::Kind::Code ||
      step != Leg{Trap::step(after.trap.thread), 1}) {
    return position;
  }
  return position.back(after.count).back().then(after.trap, after.count);
}

}  // namespace

ReplayCursor::ReplayCursor(std::unique_ptr<Machine> machine, int fatal_signal, Console& console)
    : runner_(std::move(machine), console),
      seeker_(runner_),
      fatal_signal_(fatal_signal),
      present_(runner_, seeker_.start()) {}

void ReplayCursor::catch_up() {
  if (!is_behind_) return;
  if (is_lost()) throw Error("there is no way back to where the rank stood; mpirr goto N starts afresh");
  try {
    seeker_.go(present_.position.value());
    present_.verify(runner_);
    is_behind_ = false;
  } catch (const Error&) {
    if (!runner_.console().is_interrupted()) present_.position.reset();
    distrust_machine();
    throw;
  }
}

// After a failure, the machine may be anywhere, and in a state that the recorded run never had.
void ReplayCursor::distrust_machine() {
  is_behind_ = true;
  seeker_.spoil();
  forget_trail();
}

void ReplayCursor::forget_trail() {
  trail_.clear();
  trails_in_a_row_ = 0;
}

TrapRunner& ReplayCursor::runner() {
  catch_up();
  return runner_;
}

Registers ReplayCursor::registers(ThreadId thread) {
  if (is_behind_ && thread == present_.stop.thread) return present_.registers;
  return runner().machine().registers(thread);
}

std::string ReplayCursor::read(Address address, size_t size) {
  if (is_behind_) {
    if (auto bytes = present_.read(address, size)) return *bytes;
    if (!present_.shares_code(runner_, address, size)) {
      if (is_lost()) return "";
      catch_up();
    }
  }
  return runner_.cycle_sites().read(address, size);
}

std::string ReplayCursor::answer(ThreadId thread, std::string_view packet) {
  std::string reply = runner().machine().answer(thread, packet);
  if (packet.starts_with('M') && reply != "OK" && writes_.saved_siginfos() == 0 &&
      runner_.machine().repeats_threads()) {
    throw Error("an rr replay cannot be changed; set variables under --engine calls");
  }
  if (writes_.note(packet, reply == "OK")) runner_.forget_readings();
  return reply;
}

// rr undoes a call's effects by itself, and refuses other changes. Here they are undone by running again.
void ReplayCursor::conclude_gdb_writes() {
  const GdbWrites writes = std::exchange(writes_, {});
  if (runner_.machine().repeats_threads()) {
    // Else `print $_siginfo` would leave rr in its copy of the rank.
    for (int left = writes.saved_siginfos(); left > 0; --left) {
      runner_.machine().answer(present_.stop.thread, "qXfer:siginfo:write::0:");
    }
    return;
  }
  if (writes.effect() == GdbWrites::Effect::kNone) return;
  seeker_.spoil();
  if (writes.effect() == GdbWrites::Effect::kByHand) {
    is_altered_ = true;
    present_.position.reset();
  }
  is_behind_ = present_.position && !may_race(runner_, present_.progress);
}

MoveResult ReplayCursor::take_as_present(const std::optional<Position>& position, const std::optional<Watch>& watch) {
  present_ = StopRecord(runner_, is_altered_ ? std::nullopt : position);
  seeker_.place(present_.position);
  is_behind_ = false;
  forget_trail();
  return {result_kind(present_.stop), watch};
}

MoveResult ReplayCursor::forward(const Breakpoints& breakpoints, std::optional<ThreadId> step) {
  if (writes_.is_in_call()) {
    Tallies tallies = tallies_for_run(breakpoints, step);
    const Stop& stop = runner_.run(tallies, {.drops_signal = true});
    return {result_kind(stop), breakpoints.fired_watch(tallies)};
  }
  conclude_gdb_writes();
  catch_up();
  if (present_.stop.kind == Stop::Kind::End) return {MoveResult::Kind::End};
  return run_forward(breakpoints, step);
}

MoveResult ReplayCursor::run_forward(const Breakpoints& breakpoints, std::optional<ThreadId> step) try {
  const std::optional<Position> origin = present_.position;
  const Address origin_pc = present_.registers.pc();
  Tallies tallies = tallies_for_run(breakpoints, step);
  PositionTracker tracker(runner_, origin);
  for (;;) {
    const Stop& stop = seeker_.run(tallies);
    const std::optional<Watch> watch = breakpoints.fired_watch(tallies);
    if (stop.kind == Stop::Kind::Paused) return take_as_present(std::nullopt, std::nullopt);
    if (step && tallies.back().fired)
      return take_as_present(origin ? origin->then(tallies.back().trap) : origin, watch);
    std::optional<Position> position = tracker.position_of_stop(tallies);
    if (position && runner_.registers().pc() != origin_pc) position = without_step_off(*position);
    const bool is_signal = stop.kind == Stop::Kind::Signal;
    if (!end_ && !is_altered_ && (stop.kind == Stop::Kind::End || (is_signal && stop.signal == fatal_signal_)))
      end_ = position;
    if (stop.kind == Stop::Kind::End || (is_signal && !breakpoints.passed_signals.contains(stop.signal)) || watch ||
        breakpoints.stops_at_code(tallies, runner_)) {
      return take_as_present(position, watch);
    }
  }
} catch (const Error&) {
  distrust_machine();
  throw;
}

MoveResult ReplayCursor::move_or_stay(const std::function<MoveResult()>& move) {
  const StopRecord before = present_;
  const bool was_altered = is_altered_;
  // Under rr the way back to the present is always the same. A program that runs again may not find it.
  const bool is_kept = !is_behind_ && runner_.set_aside();
  if (is_kept) seeker_.place(std::nullopt);
  try {
    const MoveResult result = move();
    runner_.machine().drop_aside();
    return result;
  } catch (const Error&) {
    present_ = before;
    is_altered_ = was_altered;
    distrust_machine();
    if (is_kept && runner_.take_back()) is_behind_ = false;
    throw;
  }
}

MoveResult ReplayCursor::go_to(const Position& position) {
  conclude_gdb_writes();
  return move_or_stay([&] {
    is_altered_ = false;
    seeker_.go(position);
    const MoveResult result = take_as_present(position, std::nullopt);
    return result.kind == MoveResult::Kind::Trap ? MoveResult{} : result;
  });
}

MoveResult ReplayCursor::go_to_call(uint64_t call) {
  if (call <= seeker_.start().call) throw Error("call {} is made before the program's entry point", call);
  if (!runner_.has_calls()) throw Error("this rank ran without the call journal, so its calls have no numbers");
  return go_to({call});
}

MoveResult ReplayCursor::go_to_end() {
  if (end_) return go_to(*end_);
  conclude_gdb_writes();
  if (!present_.position) go_to_start();
  Breakpoints none;
  for (int signal = 1; signal < NSIG; ++signal) none.passed_signals.insert(signal);
  none.passed_signals.erase(fatal_signal_);
  // Later, the thread that asked to exit may be gone.
  if (fatal_signal_ == 0) none.code[runner().image().symbol("libc.so", "_exit")];
  const MoveResult result = forward(none, std::nullopt);
  if (result.kind != MoveResult::Kind::Trap) return result;
  end_ = present_.position;
  return {};
}

MoveResult ReplayCursor::backward(Breakpoints breakpoints, std::optional<ThreadId> step) {
  if (writes_.is_in_call()) throw Error("a function that gdb has called cannot run backwards; finish it first");
  conclude_gdb_writes();
  if (runner_.machine().can_reverse()) return reverse_in_machine(breakpoints, step);
  if (is_altered_) throw Error("this run has been changed by hand, and has no past; mpirr goto N starts afresh");
  if (step && *step != present_.stop.thread) throw Error("only the thread that stopped last can step backwards");
  require_repeatable(runner_, present_.stop);
  if (!present_.position) find_position();
  breakpoints.is_backward = true;
  if (!step) return continue_backward(breakpoints);
  if (present_.position == seeker_.start()) return {MoveResult::Kind::Start};
  return move_or_stay([&] { return MoveResult{MoveResult::Kind::Trap, take_footstep(breakpoints.watches)}; });
}

MoveResult ReplayCursor::reverse_in_machine(const Breakpoints& breakpoints, std::optional<ThreadId> step) {
  catch_up();
  Tallies tallies = tallies_for_run(breakpoints, step);
  const bool is_at_start = runner_.run(tallies, {.is_backward = true}).kind == Stop::Kind::End;
  const MoveResult result = take_as_present(std::nullopt, breakpoints.fired_watch(tallies));
  if (!is_at_start) return result;
  go_to_start();
  return {MoveResult::Kind::Start};
}

MoveResult ReplayCursor::continue_backward(const Breakpoints& breakpoints) {
  return move_or_stay([&]() -> MoveResult {
    const bool can_stop = !breakpoints.code.empty() || !breakpoints.watches.empty();
    const std::optional<Hit> hit = can_stop ? last_hit_before(present_, breakpoints, runner_, seeker_) : std::nullopt;
    if (!hit) {
      seeker_.go(seeker_.start());
      take_as_present(seeker_.start(), std::nullopt);
      return {MoveResult::Kind::Start};
    }
    present_ = hit->record;
    is_behind_ = true;
    forget_trail();
    // gdb expects to be before the instruction that wrote, and to see the older value.
    if (hit->watch) take_footstep(breakpoints.watches);
    if (may_race(runner_, present_.progress)) catch_up();
    return {MoveResult::Kind::Trap, hit->watch};
  });
}

std::optional<Watch> ReplayCursor::take_footstep(const std::set<Watch>& watches) {
  if (trail_.empty() || trail_watches_ != watches) {
    // gdb goes through a function that has no symbol one instruction at a time.
    const uint64_t blind_steps = ++trails_in_a_row_ > 3 ? std::min(8 * trails_in_a_row_, kMostEagerSteps) : 0;
    trail_ = retrace(present_, watches, blind_steps, runner_, seeker_);
  }
  trail_watches_ = watches;
  is_behind_ = true;
  if (trail_.empty()) return std::nullopt;
  const Footstep last = std::move(trail_.back());
  trail_.pop_back();
  present_ = last.before;
  return last.watch;
}

// The name of the last time that the rank has come to an instruction since `call`. Nothing has been counted on the way.
// But the times that it comes there before its next call can be counted from here, and from that call.
Position ReplayCursor::name_last_arrival(const Trap& instruction, uint64_t call) {
  const Position origin{call};
  const auto count_rest = [&] {
    Tallies tallies{{.trap = instruction, .quiet = UINT64_MAX}, {{.kind = Trap::Kind::End}}};
    if (runner_.has_calls()) tallies.push_back({runner_.next_call()});
    seeker_.run_to_hit(tallies);
    return tallies[0].hits;
  };
  const uint64_t later = count_rest();
  seeker_.go(origin);
  const uint64_t at_origin = runner_.registers().pc() == instruction.address ? 1 : 0;
  const uint64_t all = count_rest();
  if (all + at_origin <= later)
    throw Error("the place of the interrupt was not found again; mpirr goto N starts afresh");
  return origin.then(instruction, all - later);
}

void ReplayCursor::find_position() {
  catch_up();
  try {
    present_.position =
        name_last_arrival(Trap::code(present_.registers.pc(), present_.stop.thread), present_.progress.call);
    present_.stop.kind = Stop::Kind::Trap;
    is_behind_ = true;
  } catch (const Error&) {
    distrust_machine();
    throw;
  }
}

NanOrigin ReplayCursor::go_to_nan() {
  if (runner_.machine().repeats_threads())
    throw Error("an rr replay cannot be searched for a NaN; debug with --engine calls");
  conclude_gdb_writes();
  NanOrigin origin;
  move_or_stay([&] {
    is_altered_ = false;
    origin = run_past_nan_origin(runner_, seeker_);
    const Position position = name_last_arrival(origin.instruction, origin.call);
    seeker_.go(position);
    return take_as_present(position, std::nullopt);
  });
  return origin;
}

}  // namespace mpirr::debugger
