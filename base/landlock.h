// Landlock's interface, which the headers of Linux 4.18 lack, and those of 6.1 have only in part.
#pragma once

#include <unistd.h>

#include <cstdint>

namespace mpirr::landlock {

inline constexpr long kCreateRuleset = 444;
inline constexpr long kAddRule = 445;
inline constexpr long kRestrictSelf = 446;

struct Ruleset {
  uint64_t files = 0;
  uint64_t network = 0;
  uint64_t scopes = 0;
};

struct [[gnu::packed]] PathRule {
  static constexpr int kKind = 1;

  uint64_t allowed = 0;
  int32_t beneath = -1;
};

inline constexpr uint64_t kWriteFile = 1 << 1;
inline constexpr uint64_t kRemoveOrMake = 0x1ff << 4;  // One bit for each kind of file.
inline constexpr uint64_t kRefer = 1 << 13;            // Version 2.
inline constexpr uint64_t kTruncate = 1 << 14;         // Version 3.
inline constexpr uint64_t kScopeSignal = 1 << 1;       // Version 6.

// Negative if the kernel has none.
inline long version() { return syscall(kCreateRuleset, nullptr, 0, 1); }

}  // namespace mpirr::landlock
