// The length of an x86-64 instruction, and where it leads. A disassembler would be one more shared library in each
// rank, where the program may have its own; and Capstone 4 lacks much of AVX-512.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace mpirr::journal::cycles {

struct Instruction {
  uintptr_t end = 0;
  bool goes_on = true;  // To the next one.
  bool is_computed_jump = false;
  bool is_call = false;
  // Works alike at any address, and touches no memory but the stack frame.
  bool is_movable = false;
  uintptr_t target = 0;  // Of a direct jump or call.
  uintptr_t table = 0;   // An address that it takes, as a `switch` takes that of its cases.
  // What may be addresses: its memory operand's displacement, and its immediate.
  std::array<uintptr_t, 2> mentions{};
};

// Nothing if it passes `limit`, or is not one that a compiler makes.
std::optional<Instruction> decode(uintptr_t address, uintptr_t limit);

}  // namespace mpirr::journal::cycles
