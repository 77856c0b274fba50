// Turns the bytes of a tail (tail.h) back into calls.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/journal_contents.h"
#include "format/mapped_file.h"
#include "format/tail.h"

namespace mpirr::format {

struct LastCalls {
  uint64_t missing = 0;  // How many calls lie between the journal's last record and `calls`.
  bool lacks_counts = false;
  bool forgets_communicators = false;
  std::vector<JournalRecord> summary;  // Of the missing calls. `repeat.count` is TailEntry::count.
  std::vector<JournalRecord> calls;
  std::map<uint64_t, std::string> entered;  // Heads, by call number.
  std::map<uint32_t, Module> modules;
};

// `tail` is what `file` has at `offset`, or a copy. Faults are thrown as mpirr::Error, with the file and offset.
LastCalls decode_tail(const MappedFile& file, uint64_t offset, Bytes tail);

}  // namespace mpirr::format
