// What the events of a closed rr trace say about its rank, and how far they can be trusted without counters.
//
// rr finds an asynchronous event again by counting branches. With a still counter it takes the first moment at which
// the registers match, which in a loop is the wrong one.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "base/ending.h"
#include "base/files.h"

namespace mpirr::rr {

// The first event that a replay must not reach.
struct Horizon {
  uint64_t event = 0;
  uint64_t position = 0;       // For cut_events().
  int signal = 0;              // 0 if rr stopped the thread, or SIGKILL did.
  bool is_thread_end = false;  // The thread has no system call or fault after it.
};

// All of it is about the events before the horizon, which are numbered from 1.
struct EventFacts {
  uint64_t exec_event = 0;
  uint64_t last_event = 0;
  std::chrono::nanoseconds longest_gap{};
  std::optional<Horizon> horizon;
};

// rr ends as its first process did, but with status 1 if that was by a signal which rr has blocked.
std::optional<Ending> ending_of(const fs::path& trace, pid_t process);

// `last_signals` are mpirr's own, after which the rank does nothing of its own.
EventFacts examine_events(const fs::path& trace, pid_t rank, bool counters, const std::set<int>& last_signals);

// By event number: whether rr can copy its processes on the way to that event, for a checkpoint.
std::vector<bool> cloneable_events(const fs::path& trace, bool counters);

// The jumps at which the shim has interrupted a spinning thread. A replay stops at them on its way, as at a breakpoint.
std::set<uint64_t> turning_points(const fs::path& trace);

// Why the shim has dropped the rest of a trace, which may still be open.
enum class Shortage { None, Disk, FileLimit };
Shortage shortage_of(const fs::path& trace);

// Makes such a trace, once it is closed, end with a system call that it holds whole.
void mend_after_shortage(const fs::path& trace);

// Writes to `copy` the events of a trace, such that `rr replay` stops by itself after the rank's last, with all its
// threads still there, and goes no further. Returns the number of the event that it then stands before.
uint64_t copy_events_with_barrier(const fs::path& trace, pid_t rank, const fs::path& copy);

// Makes the trace end before the horizon, so that nothing, not even rr run by hand, replays it wrongly.
void cut_events(const fs::path& trace, const Horizon& horizon);

}  // namespace mpirr::rr
