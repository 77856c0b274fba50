// The registers of x86-64, as gdb and the debugger see them.
#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace mpirr::debugger {

using Address = uint64_t;

// One thread's registers, as gdb's `g` packet holds them.
struct Registers {
  // Byte offsets.
  static constexpr size_t kRbx = 8, kRsi = 32, kRdi = 40, kRbp = 48, kRsp = 56, kR12 = 96, kRip = 128, kFlags = 136,
                          kFsBase = 544;

  // Of those that gdb assumes if it is told nothing. rr has more.
  static constexpr size_t kUndescribedSize = 560;

  uint64_t word(size_t offset) const;
  Address pc() const { return word(kRip); }
  Address sp() const { return word(kRsp); }

  std::string hex;
};

struct Watch {
  Address address = 0;
  uint32_t size = 0;
  bool reads = false;  // As well as writes.

  auto operator<=>(const Watch&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 sees a 0 in it.
};

// The aligned pieces of at most 8 bytes that cover a watch. Each takes one of the CPU's debug registers.
std::vector<Watch> hardware_pieces(Watch watch);
inline constexpr size_t kDebugRegisters = 4;

}  // namespace mpirr::debugger
