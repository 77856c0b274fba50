// What others know of the places where a rank reads the cycle counter.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/interpose.h"

// An rdtsc or rdtscp that has become a jump to a stub, or a trap that leads there. The jump is longer than it, and ends
// in the bytes that follow, so it must not run while a breakpoint is among those.
struct MpirrCycleSite {
  uint64_t address;
  uint64_t hop;   // Where it leads.
  uint64_t exit;  // The stub's last instruction, a jump to the one after the site.
  uint8_t size;
  uint8_t jump_size;  // Of a trap, the same.
  std::array<char, 3> original;
  std::array<char, 3> patch;

  [[nodiscard]] bool is_trap() const { return jump_size == size; }
};

struct MpirrCycleSites {
  const MpirrCycleSite* sites;
  uint64_t count;
  // The code that is being searched, in which a breakpoint would be taken for code.
  uint64_t busy_begin;
  uint64_t busy_end;
};

// For a debugger. The function is called after each change to the variable: a place for a breakpoint.
MPIRR_EXPORT MpirrCycleSites mpirr_cycle_sites;
MPIRR_EXPORT void mpirr_cycle_sites_changed();

namespace mpirr::journal {

// In each note of a journal that names sites which were left as they are.
inline constexpr std::string_view kUnrecordedCycles = "may read the cycle counter unrecorded";

}  // namespace mpirr::journal
