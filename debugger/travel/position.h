// A moment of a rank's life, named without counters: the start of an MPI call, and the way on from there, such as
// "the 3rd time at this address, then 12 steps". Replay is deterministic, so the same way leads to the same moment.
// One moment has many names.
#pragma once

#include "debugger/machines/machine.h"

namespace mpirr::debugger {

// Something that can happen again and again.
struct Trap {
  enum class Kind {
    Step,    // The thread has run an instruction.
    Code,    // It has arrived at an instruction, which it has not run yet.
    Write,   // An instruction has changed these bytes.
    Access,  // An instruction has read or written them.
    Signal,  // One is about to be delivered.
    End,
  };

  static Trap step(ThreadId thread) { return {.kind = Kind::Step, .thread = thread}; }
  static Trap code(Address pc, ThreadId thread) { return {.kind = Kind::Code, .address = pc, .thread = thread}; }
  static Trap watch(const Watch& on) { return {on.reads ? Kind::Access : Kind::Write, on.address, on.size}; }

  bool is_watch() const { return kind == Kind::Write || kind == Kind::Access; }
  Watch as_watch() const { return {address, size, kind == Kind::Access}; }
  auto operator<=>(const Trap&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 sees a 0 in it.

  Kind kind = Kind::End;
  Address address = 0;
  uint32_t size = 0;
  ThreadId thread = kAnyThread;
  int signal = 0;  // 0 for any.
};

// The way to the `count`-th time that a trap happens.
struct Leg {
  Trap trap;
  uint64_t count = 0;

  bool operator==(const Leg&) const = default;
};

struct Position {
  uint64_t call = 0;  // Or the number that the rank has at its start, for its start.
  std::vector<Leg> legs;

  Position then(const Trap& trap, uint64_t count = 1) const;
  // With a last leg that is shorter by `count`.
  Position back(uint64_t count = 1) const;
  // Whether `other` is named by a way that passes through this position, or ends here.
  bool leads_to(const Position& other) const;
  // What is left of that way.
  std::vector<Leg> legs_to(const Position& other) const;

  bool operator==(const Position&) const = default;
};

}  // namespace mpirr::debugger
