// How the keepers of a rerun hear of each other: through files in the directory that the job shares. Each writes one
// note. Rank 0's keeper, the chair, reads them all and writes one order, which is all that the others read.
//
// The files are rewritten in place, so that a full disk cannot silence a rank, and have a checksum for torn reads.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "base/files.h"

namespace mpirr::rerun {

using Clock = std::chrono::steady_clock;

// A keeper that has not written for so long is taken for lost. Hosts may cache a file's absence for half of that.
inline constexpr std::chrono::seconds kLongestSilence(60);
inline constexpr std::chrono::seconds kHeartbeat(5);

// Something to tell the user of a rank.
struct Finding {
  explicit operator bool() const { return !text.empty(); }
  bool operator==(const Finding&) const = default;

  int64_t time_ns = 0;  // Orders it among its like, on the wall clock.
  std::string text;
  std::string reason;  // "likely reason: ...", as far as the rank alone can tell.
};

struct Note {
  enum class Stage : uint8_t {
    kPreparing,
    kReady,
    kRunning,
    kAtGate,   // It has made its last finished call, and would now go on to end the job.
    kDying,    // It is in the call in which it failed.
    kSettled,  // It is where it was killed.
    kDone,     // It has ended, or will never start, and its recording is closed.
    kGone,     // Its keeper needs the board no more.
  };
  enum class Fault : uint8_t {
    kRefusal,     // It cannot start.
    kDivergence,  // It has stopped short.
    kLostInCall,  // The same, but inside the MPI library, as happens to the peers of one that diverged.
    kStuck,       // It was halted, as the rank that the job waits for.
    kAtEnd,       // It has made all its calls, so its peers can go on.
  };
  // How it ended in the rerun.
  enum class Ending : uint8_t { kHalted, kInterrupted, kFinalized, kFailed, kFailedInCall };

  bool operator==(const Note&) const = default;

  Stage stage = Stage::kPreparing;
  uint64_t beat = 0;
  std::string host;
  std::string recorded_host;
  bool shares_window = false;
  int pid = 0;

  uint64_t motion = 0;       // Changes whenever the rank gets on.
  bool is_debugged = false;  // It may stand still for any time.
  bool is_overdue = false;   // It has stood still, in a call or for longer than it can have been computing.
  int64_t due_ns = 0;        // Then: when the call that it is to finish next did finish, on the recording's wall clock.
  uint64_t patience_ms = 0;  // And how long the job may stand still, if no other call was due earlier.

  Ending ending = Ending::kHalted;
  bool was_ended_by_launcher = false;  // Also at its recorded end, as a job that is held is.
  int status = 0;
  int64_t recorded_end_ns = 0;
  bool can_abort = false;  // Its keeper can have the launcher end the job with any status.
  std::string fate;        // Completes "rank 3 ...", as in "died of SIGSEGV, as recorded".
  Fault fault_kind = Fault::kRefusal;
  int fault_status = 0;
  Finding fault;
  uint64_t differences = 0;
  Finding first_difference;
};

struct Order {
  enum class Stage : uint8_t {
    kWait,
    kPrepare,  // `recording` is sound as a whole.
    kRun,
    kHalt,   // Ranks that still run are to be ended.
    kClear,  // The verdict has been given, and the chair clears up.
    kLeave,  // `status` and `ender` are set.
  };
  // For which ranks the gate is open.
  enum class Gate : uint8_t { kNone, kThoseInCalls, kAll };
  static constexpr int kNobody = -1;

  bool operator==(const Order&) const = default;

  Stage stage = Stage::kWait;
  uint64_t beat = 0;
  std::string recording;
  Gate gate = Gate::kNone;
  int stuck_rank = kNobody;
  int status = 0;
  bool is_imposed = false;  // The status is not that of a rank's own ending.
  int ender = kNobody;      // It tells the launcher, and the others wait to be ended.
};

class Board {
 public:
  // A place that all of a job's ranks find by themselves: in the recording, or else in the working directory.
  Board(const fs::path& recording, const std::string& job_id);

  [[nodiscard]] const fs::path& job_scratch() const { return job_scratch_; }

  // For the chair. It also removes what killed reruns have left in the same place.
  void create() const;
  // All but the board itself, which may take long.
  void clear() const;
  void remove() const;
  [[nodiscard]] bool exists() const;

  // What cannot be written is not heard, and what cannot be read is nothing.
  void write(int rank, const Note& note) const;
  void write(const Order& order) const;
  [[nodiscard]] std::optional<Note> read_note(int rank) const;
  [[nodiscard]] std::optional<Order> read_order() const;

 private:
  fs::path job_scratch_;
  fs::path board_;
};

}  // namespace mpirr::rerun
