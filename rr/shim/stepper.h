// Reads a recorded thread's code, plants traps in it, and moves the thread by single instructions, all without rr's
// knowledge. rr has resumed the thread and believes that it runs; each stop that is not of our making is left to rr.
//
// Linux unblocks SIGTRAP in a thread that takes one, and then drops its handler. Nothing else of this leaves a trace.
#pragma once

#include <sys/ptrace.h>
#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/x86.h"
#include "rr/protocol.h"

// Past the interposer, which takes each request for one of rr's.
long trace(__ptrace_request request, pid_t thread, void* data = nullptr, size_t address = 0);

// Waits until the thread stands, and leaves that to be waited for again. Returns the stop's code, or 0 if it has ended.
int await_stop(pid_t thread);

// These are for a thread that stands. The first gives its si_code.
int signal_code_of(pid_t thread);
// Such as its exit, after which it runs no instruction.
inline bool is_at_ptrace_event(pid_t thread) { return signal_code_of(thread) > UINT8_MAX; }
// Neither that, nor in a system call that Linux has yet to make or will make again.
bool is_between_instructions(pid_t thread);

// It must not outlive the thread's next event, at which rr may patch the code. Its traps go with it.
class Stepper {
 public:
  explicit Stepper(pid_t thread);
  Stepper(const Stepper&) = delete;
  Stepper& operator=(const Stepper&) = delete;
  ~Stepper();

  [[nodiscard]] pid_t thread() const { return thread_; }
  // As of the last look() or step().
  [[nodiscard]] const user_regs_struct& registers() const { return registers_; }
  void look();

  // As it is without our traps.
  std::optional<mpirr::x86::Instruction> instruction_at(uint64_t address);
  [[nodiscard]] std::optional<uint64_t> word_at(uint64_t address) const;
  // What the instruction's operand in memory refers to now.
  [[nodiscard]] uint64_t address_in(const mpirr::x86::Instruction& instruction) const;
  // Whether it has one that is neither the thread's own nor, as it seems, in the function's frame.
  static bool may_share(const mpirr::x86::Instruction& instruction);

  // Not a system call, nor what would show the trap flag.
  static bool can_step(const mpirr::x86::Instruction& instruction);
  // False if the thread has stopped for another reason.
  bool step();

  void plant(uint64_t address);
  // Those from `begin` up to `end`.
  void unplant(uint64_t begin, uint64_t end);
  [[nodiscard]] bool is_planted(uint64_t address) const { return planted_.contains(address); }
  // After the thread has run into one: takes that out, and puts the thread back.
  void back_off_trap();

  // Lets the thread go on, into the signal. False if it blocks that, and then it still stands.
  bool send(mpirr::rr::SwitchOrder order, pid_t process);

 private:
  // From there to the end of its piece, which reaches an instruction's length into the next.
  std::span<const uint8_t> code_from(uint64_t address);

  pid_t thread_;
  int memory_;
  user_regs_struct registers_{};
  std::map<uint64_t, std::vector<uint8_t>> pieces_;
  std::map<uint64_t, uint8_t> planted_;  // With the bytes that they cover.
};
