// What a rank shared with others behind its engine's back, and so cannot be replayed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "recording/recording.h"

namespace mpirr::recording {

// The audit of a running rank can miss a mapping that lasts only a moment, so the ranks' lists are compared too.
// An index serves the ranks of one recording. It reads the others only if a rank has a mapping to compare.
class SharedMemoryIndex {
 public:
  // Each completes "the rank ...", as in "shares /dev/shm/board with rank 2".
  std::vector<std::string> find(const RecordedRank& rank);

 private:
  // Ranks and their mappings, by boot id and path.
  using Writers = std::multimap<std::string, std::pair<int, SharedMapping>>;

  static Writers read_writers(const RecordedRank& rank);

  std::optional<Writers> writers_;
};

// Those findings that the journal cannot get round, as it does the MPI library's memory.
std::vector<std::string> only_the_programs(const RecordedRank& rank, std::vector<std::string> shared);

// "shares PATH with ", the start of a finding.
std::string sharing_of(const SharedMapping& mapping);

}  // namespace mpirr::recording
