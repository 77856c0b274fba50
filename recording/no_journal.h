// What to tell the user of a rank that has no journal.
#pragma once

#include <string>

#include "base/text.h"
#include "format/layout.h"
#include "recording/recording.h"

namespace mpirr::recording {

inline std::string why_no_journal(const RecordedRank& rank) {
  constexpr uint64_t kLongestReason = 1 << 16;
  if (const fs::path mark = rank.directory / format::kNoJournalName; fs::exists(mark)) {
    const std::string reason = read_file(mark, kLongestReason);
    return (reason.empty() ? "there was no room on the disk to start one" : printable(reason)) +
           "; record it again with more room";
  }
  if (rank.running) return "it has not initialised MPI yet";
  if (!rank.end) return "the disk was full, or it was killed with its recorder before it initialised MPI";
  return "it never initialised MPI, or has MPI linked in statically";
}

}  // namespace mpirr::recording
