// What a replay opens in place of a file. Paths are absolute, and callers are outside the program.
#pragma once

#include <fcntl.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/fd.h"
#include "format/journal_contents.h"
#include "journal/core/input.h"
#include "journal/inputs/scratch_view.h"

namespace mpirr::journal {

// Where a replay gets what the program reads. It is the result of an open in the journal.
enum class Contents : uint8_t {
  kStored = 0,     // A regular file, kept as it was when it was opened.
  kFollowed = 1,   // One that is being written. Each read is journalled, since others may write to it too.
  kStream = 2,     // A pipe, a device or a file of the kernel's. Each read is journalled.
  kDirectory = 3,  // Each entry is journalled.
  kLive = 4,       // See is_live_path(). Also a file without a name.
};

// The data of that record.
struct OpenedFile {
  [[nodiscard]] view::Layer layer() const { return is_local != 0 ? view::Layer::kHost : view::Layer::kJob; }

  uint64_t size = 0;
  uint64_t stored_id = 0;
  int64_t position = 0;  // Not 0 only for standard input.
  // As FileKeeper says. Format 1 has neither.
  uint32_t is_fresh = 0;
  uint32_t is_local = 0;
};

OpenedFile opened_file_in(const InputAnswer& answer);

inline bool opens_for_writing(int flags) {
  return (flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0;
}
inline bool opens_nameless(int flags) { return (flags & O_TMPFILE) == O_TMPFILE; }

struct StandIn {
  std::string path;
  bool is_lost = false;  // It lacks the recorded contents, which are gone.
  // In a rerun, peers have made the double differ from what this rank found. So it has a copy, until it writes.
  bool is_private = false;
};

StandIn stand_in_for(Contents contents, const OpenedFile& opened, const std::string& path, int flags);
// For a child, or a program that was changed: the scratch view over the files as they are now.
std::string stand_in_without_record(const std::string& path, int flags);
// The descriptor to map instead, if there is one.
Fd restore_mapped_file(int descriptor, uint64_t id);

// Stops the replay if the recording has nothing of it.
const format::StoredFile& stored_file_of(const OpenedFile& opened);
// A file with the recorded contents, checked once. Nothing if they were not kept, and are gone.
std::optional<std::string> find_contents(const format::StoredFile& file);
// A rerun that writes a journal keeps the file too. `source` is what it got for it, or empty.
void pass_on(const format::StoredFile& file, const std::string& source, bool differs = false);

// In a rerun: the rank gets other bytes from a file that the job has written.
void note_other_contents(const std::string& path);
[[noreturn]] void stop_at_lost_file(const format::StoredFile& file);
[[noreturn]] void stop_at_changed_file(const std::string& path);

}  // namespace mpirr::journal
