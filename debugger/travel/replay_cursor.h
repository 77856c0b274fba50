// One rank as gdb sees it: a present, which moves both ways.
//
// After a move back the machine is not yet at the present. gdb's next questions are mostly answered from the
// StopRecord, and the machine catches up when one is not. A move that fails or is interrupted throws, and leaves the
// present alone. If there is then no way back to it, the present is lost: all but the StopRecord is refused, until a
// jump to another place.
#pragma once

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
  MoveResult go_to_start();
  MoveResult go_to_call(uint64_t call);
  // The first delivery of the fatal signal, or else as far as the replay goes.
  MoveResult go_to_end();

  const StopRecord& present() const { return present_; }
  // The present's, or that in a function which gdb has called.
  const Stop& stop() const { return is_in_gdb_call() ? runner_.stop() : present_.stop; }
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
  // What gdb has done to the rank since it last ran. It saves siginfo before it calls a function, and restores it
  // after.
  struct GdbWrites {
    int saved_siginfos = 0;
    bool wrote_registers = false;
    bool wrote = false;
    bool has_called = false;
    bool wrote_before_call = false;
    bool wrote_since_call = false;  // Unless another call follows: gdb copies a string argument after calling malloc.
  };

  void catch_up();
  void distrust_machine();
  void forget_trail();
  void conclude_gdb_writes();
  bool is_in_gdb_call() const { return writes_.saved_siginfos > 0 && writes_.wrote_registers; }
  MoveResult run_forward(const Breakpoints& breakpoints, std::optional<ThreadId> step);
  MoveResult reverse_in_machine(const Breakpoints& breakpoints, std::optional<ThreadId> step);
  MoveResult take_as_present(const std::optional<Position>& position, const std::optional<Watch>& watch);
  MoveResult go_to(const Position& position);
  MoveResult move_or_stay(const std::function<MoveResult()>& move);
  MoveResult continue_backward(const Breakpoints& breakpoints);
  MoveResult step_backward(const std::set<Watch>& watches);
  std::optional<Watch> take_footstep(const std::set<Watch>& watches);
  void find_position();

  TrapRunner runner_;
  CheckpointSeeker seeker_;
  int fatal_signal_;
  StopRecord present_;
  bool is_behind_ = false;   // The machine is not at the present.
  bool is_altered_ = false;  // The user has changed this run, which is no longer the recorded one.
  GdbWrites writes_;
  std::vector<Footstep> trail_;  // It ends at the present.
  std::set<Watch> trail_watches_;
  uint64_t trails_in_a_row_ = 0;
  std::optional<Position> end_;
};

}  // namespace mpirr::debugger
