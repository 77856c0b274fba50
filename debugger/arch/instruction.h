// What the debugger needs to know of an x86-64 instruction.
#pragma once

#include <string_view>

#include "debugger/arch/registers.h"

namespace mpirr::debugger {

inline constexpr size_t kLongestInstruction = 15;
inline constexpr std::string_view kSyscallInstruction = "\x0f\x05";

struct Instruction {
  enum class Flow { Straight, Branch, Jump, Call, Return };

  Address address = 0;
  uint32_t size = 0;  // 0 if it cannot be decoded.
  Flow flow = Flow::Straight;
  Address target = 0;  // 0 if it is computed.
  bool is_padding = false;
  bool is_repeated = false;  // A string instruction, which can stop halfway.
  bool is_harmless = false;  // It can neither fault nor enter the kernel.

  Address next() const { return address + size; }
};

// `bytes` begin at `address`.
Instruction decode_instruction(Address address, std::string_view bytes);

}  // namespace mpirr::debugger
