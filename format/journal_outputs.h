// What a rank wrote to standard error and to files, kept so that a replay can be compared with it.
//
// These are input records under an ordinal that no thread has. So they form one sequence, whichever thread happened to
// flush a buffer, and those who follow a thread pass them by.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "format/journal_reader.h"

namespace mpirr::format {

inline constexpr uint32_t kOutputOrdinal = kMaxThreadOrdinal - 1;

// Names a destination. A file's is odd: a hash of the path that it was opened by, and of the thread that did so.
using OutputId = uint32_t;
inline constexpr OutputId kNoOutput = 0;
inline constexpr OutputId kStandardError = 2;
inline constexpr OutputId kStandardOutput = 4;  // In no record: the supervisor keeps and compares it.

// A longer write takes several records.
inline constexpr size_t kLongestOutputPiece = 1 << 20;

struct OutputEvent {
  // The numbers are part of the format.
  enum class Kind : uint8_t {
    kOpen = 0,
    kWrite = 1,
    kWriteAt = 2,
    kClose = 3,
    kMixed = 4,  // The MPI library has printed into its buffer, so what follows until kClose cannot be compared.
  };

  Kind kind = Kind::kWrite;
  OutputId output = kNoOutput;
  uint64_t call = 0;      // The last MPI call that had begun.
  uint64_t position = 0;  // Of kWriteAt.
  uint64_t size = 0;
  uint64_t checksum = 0;                    // Of what was written to a file.
  std::string_view text;                    // What was written to standard error, or the path of kOpen.
  uint64_t record = 0;                      // Its offset in the journal, when it has been read.
  std::shared_ptr<const std::string> head;  // Likewise: what `text` points into.
};

std::string encode(const OutputEvent& event);

class OutputCursor {
 public:
  explicit OutputCursor(const JournalReader& journal, uint64_t offset = kFirstRecordOffset)
      : journal_(&journal), records_(journal, offset, kOutputOrdinal) {}

  // Throws mpirr::Error at damage.
  std::optional<OutputEvent> next();
  // Where a cursor would start that is to go on from here.
  [[nodiscard]] uint64_t offset() const { return records_.offset(); }

 private:
  const JournalReader* journal_;
  RecordCursor records_;
};

}  // namespace mpirr::format
