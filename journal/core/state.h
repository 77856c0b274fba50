// The library's state. It is constant-initialised and never destroyed, since interposers are called before our
// constructor and after every destructor.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "format/journal_writer.h"
#include "journal/core/runtime.h"
#include "journal/core/waiting.h"
#include "journal/reports.h"
#include "journal/settings.h"

namespace mpirr::journal {

class Call;
class Recorder;
class Replayer;
class ThreadReplay;

// Where a module is loaded, and its number in the journal.
struct ModuleRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  uintptr_t load_address = 0;
  uint32_t number = 0;

  [[nodiscard]] bool holds(uintptr_t address) const { return address >= begin && address < end; }
};

// Where a thread is among its safe points (journal/signals/safe_point.h).
struct SignalPlace {
  uint64_t calls = 0;   // Of MPI, begun by this thread.
  uint64_t points = 0;  // Since the last of those.

  auto operator<=>(const SignalPlace&) const = default;
};

struct SignalState {
  SignalPlace place;
  std::atomic<uint32_t> waiting = 0;  // How many are held for the thread. In a replay, 1 if the journal has any.
  bool is_between_points = false;
  bool is_delivering = false;
  bool is_nudged = false;
  int timer = -1;
  uint64_t masked = 0;  // By the handlers that we are running.
  uint64_t held_since_ns = 0;
  uint64_t delivered_ns = 0;
  uint64_t forced_ns = 0;
  // Until the thread moves on from there, the next signal is forced at once, if it has had time to work.
  SignalPlace forced_at;
  uint64_t rested_ns = 0;
};

struct ThreadState {
  // Whether its inputs are the program's, and its files those of the scratch view.
  [[nodiscard]] bool runs_program() const { return adopted && outside == 0 && loading == 0; }

  // Whether it runs the MPI library's code, or ours, and not the program's on the way out of the process.
  [[nodiscard]] bool runs_library() const { return outside > outside_at_exit; }

  // Whether what it allocates, maps and loads is the MPI library's, or ours.
  [[nodiscard]] bool is_librarys() const { return outside > 0 || is_in_mpi || runs_library_constructor; }

  bool has_crossed = false;  // See crossing.h.
  bool is_in_mpi = false;    // In any of its functions, journalled or not.
  bool runs_library_constructor = false;
  int outside = 0;  // How many OutsideProgram live.
  int loading = 0;  // Inside a dlopen that may run the MPI library's constructors, or a walk over all libraries.
  // Whether it has an ordinal. A thread that a library's constructor started gets one only if it calls MPI.
  bool adopted = false;
  Call* call = nullptr;  // The innermost.
  int locks = 0;         // How many CountedMutex it holds, or waits for.
  int outside_at_exit = 0;
  uint32_t unrecorded_calls = 0;  // See unrecorded_call.h.
  bool in_unrecorded_call = false;
  ThreadReplay* replay = nullptr;
  ModuleRange last_module;
  uint32_t last_module_generation = 0;
  format::JournalThread journal;
  WaitWatch watch;
  SignalState signals;
  uint64_t next_heap_check = UINT64_MAX;  // Among its calls.
};

// What every process of a replay knows: the rank, and its children.
struct ReplayContext {
  const Settings& settings;
  int recorded_pid = 0;
  int recorded_parent = 0;
  int rank_pid = 0;     // 0 in the rank. In its forked children its live pid, and after their exec -1.
  int forking_pid = 0;  // Hands that pid over a fork.

  [[nodiscard]] std::string path(std::string_view name) const { return settings.scratch + '/' + std::string(name); }
};

struct Runtime {
  std::atomic<Mode> mode = Mode::kInert;
  std::atomic<bool> copies = false;  // A rerun is writing a new journal, as well as following the old one.
  std::atomic<bool> claimed = false;
  bool started = false;  // Our constructor has run.
  bool isolated = false;
  const char* preload = nullptr;  // In a recorded job: LD_PRELOAD as the process found it.
  Recorder* recorder = nullptr;
  Replayer* replayer = nullptr;
  ReplayContext* replay = nullptr;
  void (*drive_library)() = nullptr;
};

inline constinit Runtime runtime;
[[gnu::tls_model("initial-exec")]] inline constinit thread_local ThreadState current_thread;

inline bool writes_journal() {
  return runtime.mode.load(std::memory_order_relaxed) == Mode::kRecord ||
         runtime.copies.load(std::memory_order_relaxed);
}

// Lets a signal handler see that the code which it interrupts may hold the lock.
template <typename Mutex>
class CountedLock {
 public:
  void lock() {
    ++current_thread.locks;
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    --current_thread.locks;
  }

 private:
  Mutex mutex_;
};
using CountedMutex = CountedLock<std::mutex>;

// As this process found them, before a replay shows it the recorded environment.
const Settings& own_settings();

// Sets `runtime.replay`, if this process is a replayed rank or its child, and returns whether it is.
bool join_replay();

// Gives this thread its ordinal. In a replay, its records start at or after `offset`.
void adopt_thread(uint32_t ordinal, uint64_t offset = format::kFirstRecordOffset);
// For a thread that was not seen to start.
void adopt_stray_thread();
// Whether the program has started a thread.
bool has_threads();
// Whether anybody has.
bool has_had_threads();

}  // namespace mpirr::journal
