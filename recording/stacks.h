// Reads the stacks that a rank's threads saved.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "format/journal_contents.h"
#include "recording/recording.h"

namespace mpirr::recording {

struct StackFrame {
  format::Module module;  // Without its load address.
  uint64_t address = 0;   // For SourceResolver::instruction().
};

enum class FrameOwner : uint8_t { kProgram, kRecorder, kSystem, kRuntime };

// By the name of its module. The runtimes are those of languages, OpenMP and MPI.
FrameOwner owner_of(const StackFrame& frame);

struct SavedStack {
  int process = 0;
  int thread = 0;
  int signal = 0;                           // 0 if the supervisor asked for it, or kStackAtExit.
  int64_t time_ns = 0;                      // The host's wall clock.
  std::vector<StackFrame> frames;           // Innermost first.
  std::vector<format::ScriptFrame> script;  // They stand for the last of those, and all outside it.
  int mutex_owner = 0;                      // A thread, if this one seems to wait for its mutex.
};

// In the order in which they were saved, from all processes below the rank's supervisor. A stack whose write was cut
// short is left out. Throws if the file does not match its seal.
std::vector<SavedStack> read_stacks(const RecordedRank& rank);
std::vector<SavedStack> read_stacks(const fs::path& path);

// What the MPI library or Python's interpreter wrote to standard error, a write each.
struct Words {
  int64_t time_ns = 0;
  std::string text;
};
std::vector<Words> read_words(const RecordedRank& rank, std::string_view speaker);

// The first time that a signal came from a timer or another process.
struct OutsideSignal {
  int process = 0;
  int signal = 0;
  uint64_t call = 0;          // The last that had begun.
  bool has_returned = false;  // From its handler.
};

std::vector<OutsideSignal> read_outside_signals(const fs::path& path);

// The last crash among `stacks`, as it first arrived: handlers often raise the signal again, or call abort.
std::optional<SavedStack> last_crash(const std::vector<SavedStack>& stacks);

}  // namespace mpirr::recording
