// The header of an rr trace, in its `version` file.
#pragma once

#include <string>

#include "base/files.h"

namespace mpirr::rr {

struct Header {
  int cpu = -1;                 // The one that the recording was bound to.
  bool ok = false;              // False if rr aborted. Such a trace replays up to there, with status 0.
  bool cpuid_faulting = false;  // CPUID was recorded, so another CPU can stand in if it has the same features.
  std::string cpuid_records;    // Six 32-bit words each: EAX and ECX in; EAX, EBX, ECX and EDX out.
};

// False if rr was killed, which leaves nothing that can be used.
bool is_closed(const fs::path& trace);

Header read_header(const fs::path& trace);

// The header says that each buffered system call adds a tick, which a still counter does not see.
void forget_forced_ticks(const fs::path& trace);

}  // namespace mpirr::rr
