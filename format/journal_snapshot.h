// A copy of a journal's header, slots and tail that agree with each other and with its records, even while the rank
// writes.
#pragma once

#include <string>
#include <vector>

#include "format/journal_format.h"

namespace mpirr::format {

struct JournalSnapshot {
  JournalHeader header;
  std::vector<CallSlot> slots;  // The used ones. That of a thread which moved meanwhile is empty.
  std::vector<uint64_t> tail;   // If it has one that fits the file, and is not sealed.
};

// Whether the header's tail is one that a writer makes, and within a file of this length.
bool has_sound_tail(const JournalHeader& header, uint64_t length);

// The file has at least kFirstRecordOffset bytes. Checks nothing of what they say. Throws mpirr::Error.
JournalSnapshot take_snapshot(int descriptor, const std::string& path);

}  // namespace mpirr::format
