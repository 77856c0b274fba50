// Checks that the members of each communicator called the same collectives in the same order.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/operations.h"
#include "symbols/source_lines.h"

namespace mpirr::analysis {

// Ranks are added in ascending order. Memory grows with the collectives of one member, not of all.
class CollectiveLedger {
 public:
  void add(const Operation& collective, const format::CallRecord& call);
  // After a rank's last call, from OperationReader::collectives_begun().
  void add_counts(int rank, const std::unordered_map<uint64_t, uint64_t>& counts);

  [[nodiscard]] bool has_begun(int rank, uint64_t context, uint64_t position) const;
  // By context, the first position at which members differ. Nothing later can be compared.
  [[nodiscard]] const std::map<uint64_t, uint64_t>& first_mismatches() const { return first_mismatches_; }

 private:
  struct Series {
    // Of the first rank that got so far, in runs by their first positions. A full journal begins another after its gap.
    std::map<uint64_t, std::vector<uint32_t>> signatures;
    std::vector<std::pair<int, uint64_t>> counts;
  };

  std::unordered_map<uint64_t, Series> series_;
  std::map<uint64_t, uint64_t> first_mismatches_;
};

struct Mismatch {
  struct Variant {
    std::vector<int> ranks;
    std::string call;  // "MPI_Bcast(bytes=4, root=1)"
    const symbols::SourceLocation* location = nullptr;
    uint32_t signature = 0;
    uint64_t number = 0;  // Of the call, in the first of the ranks.
  };

  std::string communicator;  // Its name, which the caller fills in.
  uint64_t position = 0;
  std::vector<Variant> variants;
  std::vector<int> odd_ranks;  // Those that differ from the commonest call; all, if no call is the commonest.
};

// By context. Reads the journals of `ranks` again, if there is a mismatch, to learn what each of them called.
std::map<uint64_t, Mismatch> find_mismatches(const CollectiveLedger& ledger,
                                             const std::vector<const recording::RecordedRank*>& ranks,
                                             symbols::SourceResolver& resolver);

}  // namespace mpirr::analysis
