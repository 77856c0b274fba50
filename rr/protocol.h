// What mpirr, the shim inside rr, and the stub inside the recording agree on.
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>

#include <csignal>
#include <cstdint>

#include "base/ending.h"

namespace mpirr::rr {

inline constexpr const char* kShimName = "libmpirr_rr_shim.so";
inline constexpr const char* kStubName = "mpirr-rr-stub";

// Holds a letter for each cure that the shim is to apply.
inline constexpr const char* kShimVariable = "MPIRR_RR_SHIM";
inline constexpr char kCureNoCounters = 'c';
inline constexpr char kCureUnplacedSignals = 's';  // Only in a recording without counters.
inline constexpr char kCureSplitVvar = 'v';
inline constexpr char kCureDebugging = 'd';
inline constexpr char kCureSlowCompression = 'z';
inline constexpr char kCureNoSwitchEvent = 'w';
inline constexpr char kCureLackOfRoom = 'r';

// For that last cure: the trace's directory, absolute and free of links.
inline constexpr const char* kTraceVariable = "MPIRR_RR_TRACE";
// In that directory: an empty file, if the shim has dropped the rest of the trace for this reason.
inline constexpr const char* kFullDiskMark = "cut-by-disk";
inline constexpr const char* kFileLimitMark = "cut-by-ulimit";

// The file that stands in for a traced thread's counter, if it is not /dev/zero.
inline constexpr const char* kCounterVariable = "MPIRR_RR_COUNTER";

inline constexpr const char* kCpuLockVariable = "_RR_CPU_LOCK_FILE";

// Without counters, the shim sends this to a thread at a moment that a replay can find again, and the journal's handler
// lets the other threads run. The thread must first have made this system call, with the mark and its process as its
// second and third arguments.
inline constexpr int kSwitchSignal = 63;
inline constexpr long kThreadGreeting = SYS_getpgrp;
inline constexpr uint64_t kThreadGreetingMark = 0x6d70697272746872;

// The start of that signal's siginfo_t, as much as Linux passes on.
struct SwitchOrder {
  int signal = kSwitchSignal;
  int error = 0;
  int code = SI_QUEUE;
  alignas(8) pid_t sender = 0;
  uid_t user = 0;
  // For a thread that spins: where its jump leads. Were it to go on from the jump, it might spin again with the same
  // registers, and a replay would take the one moment for the other.
  uint64_t next_turn = 0;
  uint64_t updated = 0;  // Memory that the instruction is about to read and write, without a lock.
  uint32_t updated_size = 0;
  uint16_t site = 0;  // A format::TwistSite.
  uint16_t nap_us = 300;
};
static_assert(sizeof(SwitchOrder) == 48);

// Slurm signals every process of a step. These would end rr, or make it kill the rank after 5 s, so rr starts with them
// blocked, and the stub unblocks them. SIGXFSZ is for the shim to see `ulimit -f` as a failed write.
inline void mask_shielded_signals(int how) {
  const sigset_t signals = signal_set({SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ});
  sigprocmask(how, &signals, nullptr);
}

}  // namespace mpirr::rr
