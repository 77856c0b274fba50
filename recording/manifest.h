// What the supervisor knows of a rank: RankStart, written before the program runs, and RankEnd, written when all of
// the rank's files are closed. Each appears by a rename, so it is whole or absent, and each carries a checksum.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ending.h"
#include "base/files.h"
#include "base/procfs.h"
#include "recording/seal.h"

namespace mpirr::recording {

enum class Engine { Rr, Calls, Order };
inline constexpr std::array kEngines{Engine::Rr, Engine::Calls, Engine::Order};

std::string_view engine_name(Engine engine);
Engine parse_engine(std::string_view name);

struct RankStart {
  std::string mpirr_version;
  std::string job_id;
  int rank = 0;
  int size = 1;
  Engine engine = Engine::Calls;
  std::string launcher;  // "hydra", "open-mpi", "slurm", "flux", "pals", "other" or "none".
  std::string protocol;  // "pmi", "pmix" or "none".
  std::vector<std::string> command;
  std::string directory;
  std::string host;
  std::string kernel;
  std::string cpu;
  int64_t time_ns = 0;                          // This host's wall clock.
  bool terminal = false;                        // Standard output was a terminal.
  std::string output;                           // What /proc called the standard output that the command was given.
  std::map<std::string, std::string> settings;  // The variables that mpirr set for the MPI library.
  bool notes_outputs = false;  // The rank keeps track of what it writes, and of its signals, as version 0.1 did not.
  ProcessIdentity front;       // The process that the launcher started.
  ProcessIdentity keeper;      // The one that closes the recording, even after the front is killed.
};

// Who brought the ending about.
enum class EndedBy {
  Itself,     // It exited or crashed; or somebody signalled this rank alone, as the out-of-memory killer does.
  Launcher,   // It died of a signal that the launcher sent to the job, or the launcher was gone.
  Timeout,    // --timeout
  SizeLimit,  // --max-size or a full disk, under rr, which cannot let go of a rank.
  LostRr,     // rr died, and took the rank with it.
};

std::string_view ended_by_name(EndedBy ended_by);

// An event of an rr trace that a replay without hardware counters cannot put in its place, or the first for which
// there was no room.
struct UnplacedEvent {
  uint64_t event = 0;
  std::string what;  // Such as "SIGALRM", or "the disk was nearly full".
  bool is_lack_of_room = false;
};

struct TraceFacts {
  std::string rr_version;
  bool counters = false;    // Recorded with hardware counters, so rr can place every event and run backwards.
  std::string problem;      // Why the trace cannot be replayed at all. Empty if it can.
  int pid = 0;              // The rank, among the processes in the trace.
  uint64_t exec_event = 0;  // The rank's program has been loaded by this event.
  uint64_t last_event = 0;
  std::optional<UnplacedEvent> unplaced;      // The first one. The trace has been cut before it.
  bool unplaced_is_final_kill = false;        // Only the rank's death follows it.
  int64_t longest_gap_ns = 0;                 // Between two events.
  std::map<std::string, Seal> outside_files;  // Mapped files that the trace only names, by absolute path.
};

// Part of a file that the rank mapped shared.
struct SharedMapping {
  std::string path;
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool writable = false;

  // Whether stores through `other`, on the same host, show here. The path tells a reused inode from the same file.
  bool is_written_by(const SharedMapping& other) const {
    return other.writable && device == other.device && inode == other.inode && path == other.path &&
           offset < other.offset + other.size && other.offset < offset + size;
  }

  auto operator<=>(const SharedMapping&) const = default;
};

struct RankEnd {
  Ending ending;                         // Of the process that initialised MPI, as far as that is known.
  std::optional<Ending> wrapper_ending;  // Of the command, if that was another process.
  EndedBy ended_by = EndedBy::Itself;
  std::optional<int> abort_code;  // The rank asked the launcher, through PMI, to abort the job.
  int64_t time_ns = 0;            // This host's wall clock, when the supervisor first knew that the rank was ending.
  int64_t cpu_time_ns = 0;
  bool output_is_whole = true;  // False if standard output outgrew the space for it.
  bool has_journal = false;     // Tells a lost journal from a program that never initialised MPI.
  std::optional<TraceFacts> trace;
  std::vector<std::string> shared_memory;  // What the audit saw while the rank ran. Each completes "the rank ...".
  std::vector<SharedMapping> mappings;     // For comparing with the other ranks afterwards.
  std::vector<std::string> notes;
  std::map<std::string, Seal> seals;  // By path within the rank's directory.
};

void write_manifest(const fs::path& rank_directory, const RankStart& start);
void write_manifest(const fs::path& rank_directory, const RankEnd& end);

RankStart read_start(const fs::path& rank_directory);

// Nothing if the recording was never closed.
std::optional<RankEnd> read_end(const fs::path& rank_directory);

// `name` is for error messages.
RankStart parse_start(std::string_view text, const std::string& name);
RankEnd parse_end(std::string_view text, const std::string& name);

}  // namespace mpirr::recording
