// What the linked records of a journal say: facts about the whole process rather than one of its events.
// Each has an encoder and a decoder here; decoders throw mpirr::Error on malformed bytes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "format/journal_format.h"

namespace mpirr::format {

// What a replay needs in order to have the recorded addresses.
struct Layout {
  uint64_t stack_top = 0;  // Where main's stack starts. 0 if addresses were not kept.
  uint64_t stack_guard = 0;
  std::string obstacle;  // Why not, if that was tried.
};

// The process that initialised MPI, as it was at its exec.
struct ProcessImage {
  std::string executable;  // Absolute.
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string directory;
  uint32_t pid = 0;
  uint32_t parent_pid = 0;
  std::vector<uint32_t> cpus;  // Its affinity, from which OpenMP and BLAS take their thread counts.
  uint64_t stack_limit = 0;    // As RLIMIT_STACK.
  std::string output;          // What /proc calls its standard output.
  Layout layout;
  uint32_t shown_pid = 0;  // If it was recorded in a rerun: the pid that the program saw, which is the first run's.
};

// An executable or shared object that was loaded in the rank.
struct Module {
  std::string path;
  uint64_t load_address = 0;  // What was added to its link-time addresses.
  std::string build_id;       // In hexadecimal; empty if it has none.
};

// The contents of a file when the rank opened it.
struct StoredFile {
  enum class Kept : uint8_t {
    kContents,  // In the rank's file store, under `hash`.
    kChecksum,  // Too large to store: a replay needs a file with this hash at the same path.
    kNothing,   // It changed, or could not be read, before it could be stored.
    kSamples,   // A large file of MPI-IO, of which a rank reads only a part. `hash` is of samples.
  };
  // Whether a rerun needs the file that was there, if its contents are not kept.
  enum class Need : uint8_t {
    kUnknown,  // It was opened for writing too, and was not seen to be read before it changed.
    kRead,
    kEmptied,  // It was cut to nothing, unread.
    kFresh,    // It had changed since the rank started, so the job will presumably write it again.
  };

  uint64_t id = 0;  // What input records call it. Id 0 is the executable.
  std::string path;
  uint64_t size = 0;
  std::string hash;
  Kept kept = Kept::kNothing;
  // Only without contents, and not in format 1. A later record with the same id may say more of the need.
  Need need = Need::kUnknown;
  uint64_t modified_ns = 0;
  std::string version;  // See file_version(). Empty if the file had not settled.
};

struct ScriptFrame {
  std::string file;
  std::string function;
  int line = 0;
};

// The site of a call and those of its callers, innermost first.
struct CallPath {
  std::vector<CallSite> sites;
  std::vector<ScriptFrame> script;  // Python's frames, which come after those.
};

// `paths` is JournalReader::paths(). A plain site is a path without callers.
inline CallPath path_of(CallSite site, const std::vector<CallPath>& paths) {
  return site.module == kPathModule && site.offset - 1 < paths.size() ? paths[site.offset - 1] : CallPath{{site}};
}

// Something that the rank has noticed about itself, for `check` and `why`.
struct Remark {
  enum class Kind : uint8_t {
    kName = 0,           // `number` is a communicator's.
    kType = 1,           // `text` is the signature with this number.
    kLeak = 2,           // So many handles of the kind in `text` came from the site, and were never freed.
    kChangedBuffer = 3,  // `number` is the call that had begun to send it.
    kOverlap = 4,        // The call writes to the memory that it sends.
    kOwnSizes = 5,       // `text` says how two of the call's arguments differ.
    kFatalError = 6,     // Open MPI ends the job for the error in `number`.
    kBeyondFrame = 7,    // A buffer on the stack covers a return address. `number` is its size.
    kTwist = 8,          // `number` is the seed. `text` is a Twist (chaos.h), its subject, a zero byte and a detail.
  };

  Kind kind = Kind::kName;
  uint64_t call = 0;
  CallSite site;
  uint64_t number = 0;
  std::string text;
};

inline constexpr uint64_t kExecutableFileId = 0;

std::string encode(const ProcessImage& process);
std::string encode(const Module& module);
std::string encode(const StoredFile& file);
std::string encode(const CallPath& path);
std::string encode(const Remark& remark);

ProcessImage decode_process_image(Bytes head);
Module decode_module(Bytes head);
StoredFile decode_stored_file(Bytes head);
CallPath decode_call_path(Bytes head);
Remark decode_remark(Bytes head);

}  // namespace mpirr::format
