// What mpirr's supervisors tell the library that they preload into a rank, for a recording and for a replay alike.
// It travels in the environment, so that any wrapper, tool or debugger may start the rank, and start it again.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/environment.h"

namespace mpirr::journal {

// In lib/mpirr/. It goes first in LD_PRELOAD, except that rr's own library may precede it.
inline constexpr std::string_view kLibraryName = "libmpirr_journal.so";

// The netmod that an MPICH is to use if it was built with it. It is one of the MPI library's settings, which a replay
// takes from the recording, and so starts in the same way.
inline constexpr const char* kNetmodVariable = "MPIRR_NETMOD";

// The variables that say which of a machine's GPUs a driver may use.
inline constexpr std::array<std::string_view, 4> kGpuChoices = {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES",
                                                                "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK"};

// What the recorded rank died of.
enum class Death : uint8_t {
  kExit,
  kFault,  // A signal that the program brings about itself, such as SIGSEGV, and so must meet again.
  kKill,   // Something from outside, which no replay meets.
};

constexpr uint64_t signal_bit(int signal) { return uint64_t{1} << (signal - 1); }

// With none of them set, the library does nothing.
struct Settings {
  static Settings decode(const Environment& environment);
  // In place of any that it holds.
  void encode(Environment& environment) const;

  [[nodiscard]] bool is_rerun() const { return !plan.empty(); }

  // Absolute, and exists. Wrappers and children inherit it; only the process that initialises MPI writes a journal
  // there.
  std::string rank_directory;
  uint64_t size_limit = UINT64_MAX;  // For the journal and the files that it stores.
  bool isolated = false;             // Every rank of the job has been told that it is alone on its node.
  bool records_cycles = false;       // rdtsc and rdtscp are inputs. A replay follows its recording.
  bool keeps_addresses = false;      // See journal/memory/addresses.h. The process is started without randomisation.
  bool passive = false;              // The rank is not recorded, but must do its part in collective duties.
  bool keeps_data = true;            // If not, the journal is that of the order engine.

  bool has_chaos = false;  // The rank's directory has its orders; see format/chaos.h.

  // The rest is for a replay, whose rank is the first process that runs `executable`. A rerun is a replay among live
  // peers. If it is recorded, `size_limit` and `keeps_data` are for the new journal, and `isolated` is of the new job.
  std::string plan;           // Makes it a rerun; see format/rerun_plan.h.
  std::string job_scratch;    // In a rerun: a private directory that all ranks share, which holds the scratch view.
  std::string host;           // In a rerun of a job on several hosts: the recorded one, as a directory's name.
  std::string new_directory;  // In a rerun: the rank's directory in the new recording, if there is one.
  bool is_rebuilt = false;    // In a rerun: all ranks run another program, so their sums are left as they come.
  bool awaits_gate = false;   // In a rerun: see ReplayProgress::gate.
  std::string scratch;        // A private directory; see journal/reports.h.
  bool is_child = false;      // Of the rank. It gets the scratch view and nothing else.
  std::string executable;     // Without symbolic links.
  std::string preload;        // LD_PRELOAD for children.
  bool has_journal = true;    // If not, MPI calls go to the real library.
  bool exact = true;          // The recorded program under no tool, so it must ask for the recorded inputs.
  bool startup = false;       // The real MPI_Init gets the recorded PMI exchange.
  bool supervised = true;     // Somebody reads the reports. If not, the library prints them.
  bool compares_files = false;
  bool compares_errors = false;  // Standard error. Only together with files.
  Death death = Death::kExit;
  uint64_t stack_guard = 0;       // The recorded one.
  uint64_t recorded_signals = 0;  // Of signal_bit(): those that come from the journal, and no longer from outside.
  uint64_t withheld_signals = 0;  // For format 1, which has none: those that are dropped until the last call.
  uint64_t last_own_call = UINT64_MAX;   // A later one was made by the handler of the signal that ended the rank.
  uint64_t status = 0;                   // As a shell reports the recorded ending.
  uint64_t tail_limit_ms = 0;            // How long the rank may go on after the journal's last call.
  uint64_t patience_ms = 0;              // How long one thread waits for another's next call.
  std::vector<std::string> writable;     // Besides the scratch directory: the output of a tool.
  std::vector<std::string> substitutes;  // Pairs: a recorded library's path, and the copy to load in its place.
  std::vector<std::string> edits;        // Pairs: a source file that an interpreter reads, and the text to give it.
};

// For this process's next exec, and its children's. Containers may forbid it, which the library then finds.
void turn_off_address_randomisation();

// AddressSanitizer insists on being the first library, for fear of another malloc. Ours hands each call to it.
void allow_preload_before_sanitizer(Environment& environment);

}  // namespace mpirr::journal
