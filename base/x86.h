// The length of an x86-64 instruction, and where it leads. A disassembler would be one more shared library in each
// rank, where the program may have its own; and Capstone 4 lacks much of AVX-512.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace mpirr::x86 {

inline constexpr size_t kLongestInstruction = 15;

// One in memory. Registers go by their numbers in the encoding.
struct Operand {
  std::optional<unsigned> base;
  std::optional<unsigned> index;
  unsigned scale = 1;
  uintptr_t displacement = 0;  // The whole address, if it is relative to the instruction. Not scaled for AVX-512.
  bool is_relative = false;
  bool is_thread_local = false;
};

struct Instruction {
  uintptr_t end = 0;
  bool goes_on = true;  // To the next one.
  bool is_computed_jump = false;
  bool is_call = false;
  bool is_branch = false;  // On the flags.
  bool is_pause = false;
  bool is_push = false;  // Of its operand.
  unsigned opcode = 0;   // 0x0fNN for two bytes; after VEX or EVEX, 0x10000 plus its map and byte.
  std::optional<Operand> operand;
  unsigned updated_size = 0;  // If it reads the operand and writes it again, without a lock.
  // Works alike at any address, and touches no memory but the stack frame.
  bool is_movable = false;
  uintptr_t target = 0;  // Of a direct jump or call.
  uintptr_t table = 0;   // An address that it takes, as a `switch` takes that of its cases.
  // What may be addresses: its memory operand's displacement, and its immediate.
  std::array<uintptr_t, 2> mentions{};
};

// `bytes` lie at `address`. Nothing if it goes beyond them, or is not one that a compiler makes.
std::optional<Instruction> decode(std::span<const uint8_t> bytes, uintptr_t address);

// In this process.
inline std::optional<Instruction> decode(uintptr_t address, uintptr_t limit) {
  return decode({reinterpret_cast<const uint8_t*>(address), limit > address ? limit - address : 0}, address);
}

}  // namespace mpirr::x86
