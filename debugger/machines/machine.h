// A replayed rank as something that runs forward and can be copied. Each engine has one, and all that goes backwards
// is built on this alone.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/ending.h"
#include "base/files.h"
#include "base/procfs.h"
#include "debugger/arch/registers.h"

namespace mpirr::debugger {

using Clock = std::chrono::steady_clock;

// The same in every copy and every run of a rank. The main thread's is the recorded pid.
using ThreadId = int;
inline constexpr ThreadId kAnyThread = 0;

struct Resume {
  std::set<Address> breakpoints;
  std::set<Watch> watches;
  std::optional<ThreadId> step;  // This thread runs one instruction.
  bool is_counting = false;      // A HitCounter may pause the rank.
  bool drops_signal = false;     // For a function that gdb calls.
  bool is_backward = false;      // Only for a machine that can_reverse().
  Clock::time_point pause_at = Clock::time_point::max();
};

struct Stop {
  enum class Kind {
    Trap,    // A breakpoint, a watch or the end of a step.
    Signal,  // It will be delivered on resuming.
    Paused,  // At no particular instruction.
    End,     // The rank can be read, but not resumed. Backward: the start.
  };

  Kind kind = Kind::Trap;
  ThreadId thread = kAnyThread;
  int signal = 0;
  std::optional<Address> watched;
  std::optional<Ending> ending;  // Of an End, if the machine knows it.
};

// The user, as a running machine needs them: to be shown the rank's output, and to interrupt it.
class Console {
 public:
  virtual void output(int stream, std::string_view bytes) = 0;
  // Asked often. True once the user has interrupted; throws if the user has gone.
  virtual bool is_interrupted() = 0;
  virtual Clock::time_point now() { return Clock::now(); }

 protected:
  ~Console() = default;
};

// A copy of the rank, which lives as long as this does. It must not outlive its machine.
class Snapshot {
 public:
  virtual ~Snapshot() = default;
};

// Counts how often a thread runs one instruction, without stopping it each time.
class HitCounter {
 public:
  virtual ~HitCounter() = default;
  virtual uint64_t count() const = 0;
};

class Machine {
 public:
  virtual ~Machine() = default;

  // Whether a run repeats the order of the threads too.
  virtual bool repeats_threads() const = 0;
  virtual bool can_reverse() const = 0;

  virtual Stop run(const Resume& resume) = 0;

  // Goes to just after the rank's exec.
  virtual void restart() = 0;
  // Null if it cannot be taken here. CheckpointSeeker knows where it is safe.
  virtual std::unique_ptr<Snapshot> snapshot() = 0;
  // False if the copy is no longer as it was. The machine then has no rank, until another is restored or started.
  [[nodiscard]] virtual bool restore(const Snapshot& snapshot) = 0;

  // For a machine that does not repeat its threads: keeps the rank as it is, while restart() or restore() makes
  // another. It is then either taken back or dropped. Both fail as snapshot() and restore() do.
  [[nodiscard]] virtual bool set_aside() { return false; }
  [[nodiscard]] virtual bool take_back() { return false; }
  virtual void drop_aside() {}

  // The main thread is first.
  virtual std::vector<ThreadId> threads() = 0;
  virtual std::vector<Mapping> mappings() = 0;
  // It pauses the rank at about the `limit`-th time. Null if there is none to be had.
  virtual std::unique_ptr<HitCounter> count_hits(ThreadId thread, Address address, uint64_t limit) = 0;

  virtual Registers registers(ThreadId thread) = 0;
  // As many of the bytes as can be read.
  virtual std::string read(Address address, size_t size) = 0;
  virtual fs::path executable() = 0;

  // Answers one of gdb's packets that write memory or registers (M, P, G), or transfer an object (qXfer).
  virtual std::string answer(ThreadId thread, std::string_view packet) = 0;

  // Zero if it cannot be read.
  template <typename Value = uint64_t>
  Value read_value(Address address) {
    Value value{};
    const std::string bytes = read(address, sizeof value);
    if (bytes.size() == sizeof value) memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  std::string read_text(Address address) {
    constexpr size_t kPiece = 256, kLongest = 8192;
    std::string text;
    while (text.size() < kLongest) {
      const std::string piece = read(address + text.size(), kPiece);
      text += piece.substr(0, piece.find('\0'));
      if (piece.size() < kPiece || piece.find('\0') != std::string::npos) break;
    }
    return text;
  }
};

}  // namespace mpirr::debugger
