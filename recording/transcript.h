// A rank's PMI exchange with its launcher, as the rank saw it: whole messages, in the order in which they passed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "recording/recording.h"

namespace mpirr::recording {

struct TranscriptEntry {
  enum class From : char { Rank = '>', Launcher = '<', Proxy = '=' };  // The proxy answers some requests itself.

  From from = From::Rank;
  int64_t time_ns = 0;  // This host's wall clock.
  std::string message;  // As on the wire, with its newline or length field.

  bool is_request() const { return from == From::Rank; }
  // Without the newline or the length field: "cmd=barrier_in".
  std::string_view text() const;

  bool operator==(const TranscriptEntry&) const = default;
};

using Transcript = std::vector<TranscriptEntry>;

// Each entry is one write, so a killed writer leaves all but the last whole.
class TranscriptWriter {
 public:
  explicit TranscriptWriter(const fs::path& rank_directory);

  // After a failed write it writes no more, and the job goes on.
  void append(const TranscriptEntry& entry);
  bool is_whole() const { return static_cast<bool>(file_); }

 private:
  Fd file_;
};

// Empty if the rank's launcher did not speak PMI.
Transcript read_transcript(const RecordedRank& rank);

// A last entry that is cut short is dropped: a seal tells whether that was damage. `name` is for error messages.
Transcript parse_transcript(std::string_view bytes, const std::string& name);

// The request that the rank was waiting on when it ended, or null.
const TranscriptEntry* unanswered_request(const Transcript& transcript);

}  // namespace mpirr::recording
