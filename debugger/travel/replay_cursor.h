// One rank as gdb sees it: a present, which moves both ways. It is the top of this folder's three layers:
//
//   ReplayCursor      the present; goes back by search.h (to a breakpoint) and retrace.h (by one instruction)
//   CheckpointSeeker  takes the machine to a Position, by running forwards from a copy
//   TrapRunner        runs the machine, and counts the breakpoints, steps and writes by which positions are named
//
// The present is a StopRecord. The machine need not be there, and is in one of three states:
//
//   at the present  after a move forwards, a jump, or catch_up()
//   behind          after a move back, a function that gdb has called, or a failed move. The StopRecord answers most of
//                   gdb's questions, and the machine catches up when it does not.
//   lost            behind, with no known way to the present. All but the StopRecord is refused, until a jump.
//
// Apart from that, the run is altered once the user has written to it. It then has no positions, until a jump.
// A move that fails or is interrupted throws, and leaves the present alone.
#pragma once

#include "debugger/travel/gdb_writes.h"
#include "debugger/travel/nan_search.h"
#include "debugger/travel/retrace.h"

namespace mpirr::debugger {

// Why a move ended.
struct MoveResult {
  enum class Kind { Trap, Signal, Interrupted, Moved, Start, End };

  Kind kind = Kind::Moved;
  std::optional<Watch> watch;
};

class ReplayCursor {
 public:
  // `fatal_signal` is the one that the rank died of, or 0.
  ReplayCursor(std::unique_ptr<Machine> machine, int fatal_signal, Console& console);

  MoveResult forward(const Breakpoints& breakpoints, std::optional<ThreadId> step);
  MoveResult backward(Breakpoints breakpoints, std::optional<ThreadId> step);
  MoveResult go_to_start() { return go_to(seeker_.start()); }
  MoveResult go_to_call(uint64_t call);
  // The first delivery of the fatal signal, or else as far as the replay goes.
  MoveResult go_to_end();
  // Just before the instruction.
  NanOrigin go_to_nan();

  const StopRecord& present() const { return present_; }
  // The present's, or that in a function which gdb has called.
  const Stop& stop() const { return writes_.is_in_call() ? runner_.stop() : present_.stop; }
  ThreadId main_thread() const { return runner_.main_thread(); }

  bool is_altered() const { return is_altered_; }
  bool is_lost() const { return is_behind_ && !present_.position; }

  Registers registers(ThreadId thread);
  std::string read(Address address, size_t size);
  // As Machine::answer.
  std::string answer(ThreadId thread, std::string_view packet);
  // At the present.
  TrapRunner& runner();

 private:
  void catch_up();
  void distrust_machine();
  void forget_trail();
  void conclude_gdb_writes();
  MoveResult run_forward(const Breakpoints& breakpoints, std::optional<ThreadId> step);
  MoveResult reverse_in_machine(const Breakpoints& breakpoints, std::optional<ThreadId> step);
  // Of where the machine has stopped.
  MoveResult take_as_present(const std::optional<Position>& position, const std::optional<Watch>& watch);
  MoveResult go_to(const Position& position);
  // If `move` throws, the present is as before.
  MoveResult move_or_stay(const std::function<MoveResult()>& move);
  MoveResult continue_backward(const Breakpoints& breakpoints);
  std::optional<Watch> take_footstep(const std::set<Watch>& watches);
  Position name_last_arrival(const Trap& instruction, uint64_t call);
  void find_position();  // After an interrupt.

  TrapRunner runner_;
  CheckpointSeeker seeker_;
  int fatal_signal_;
  StopRecord present_;
  bool is_behind_ = false;
  bool is_altered_ = false;
  GdbWrites writes_;
  std::vector<Footstep> trail_;  // The instructions that ran just before the present, as far as they are known.
  std::set<Watch> trail_watches_;
  uint64_t trails_in_a_row_ = 0;
  std::optional<Position> end_;
};

}  // namespace mpirr::debugger
