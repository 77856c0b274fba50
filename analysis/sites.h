#pragma once

// Numbers the places from which a job calls MPI, alike for all ranks. A place is looked up in the debug information
// only when it is to be shown, since a large application has thousands.

#include <memory>
#include <unordered_map>

#include "analysis/rank_journal.h"

namespace mpirr::analysis {

using SiteId = uint32_t;

class Sites {
 public:
  // Both must outlive it.
  Sites(const recording::Recording& recording, symbols::SourceResolver& resolver)
      : recording_(&recording), resolver_(&resolver) {}

  SiteId add(const RankJournal& journal, std::string_view function, format::CallSite site);

  [[nodiscard]] std::string_view function(SiteId site) const { return sites_[site].function; }
  // The same in any recording of the same build.
  [[nodiscard]] uint64_t key(SiteId site) const { return sites_[site].key; }
  // In Python this leaves out the native frames, which differ with a rank's part in a library's work.
  [[nodiscard]] uint64_t program_key(SiteId site) const { return sites_[site].program_key; }
  const symbols::SourceLocation& location(SiteId site);
  // "MPI_Send at comm.c:8 (from cg.c:12)"
  std::string describe(SiteId site);

 private:
  struct Site {
    std::string_view function;
    uint64_t key;
    uint64_t program_key;
    int rank;  // One that has it.
    format::CallSite in_rank;
    const symbols::SourceLocation* location = nullptr;
  };
  struct OpenRank {
    OpenRank(recording::RecordedRank opened, symbols::SourceResolver& resolver)
        : rank(std::move(opened)), journal(rank, resolver) {}
    recording::RecordedRank rank;
    RankJournal journal;
  };

  const recording::Recording* recording_;
  symbols::SourceResolver* resolver_;
  std::vector<Site> sites_;
  std::unordered_map<uint64_t, SiteId> by_key_;
  int last_rank_ = -1;
  std::unordered_map<uint64_t, SiteId> of_last_rank_;
  std::unique_ptr<OpenRank> open_;
};

}  // namespace mpirr::analysis
