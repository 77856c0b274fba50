// A set of ranks, kept as ranges: a recording may hold two ranks of a job that had millions, or claims to.
#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "format/call_record.h"

namespace mpirr::analysis {

class RankSet {
 public:
  struct Range {
    int first;
    int end;
  };

  // `ranks` are sorted.
  explicit RankSet(const std::vector<int>& ranks);
  // The members of the groups that belong to a job of `job_size` ranks.
  RankSet(std::initializer_list<const format::Members*> groups, int job_size);
  static RankSet all(int job_size);

  // `ranks` are sorted.
  [[nodiscard]] RankSet without(const std::vector<int>& ranks) const;

  [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }  // Sorted, with gaps between them.
  [[nodiscard]] size_t size() const;

  // As name_ranks(), but of bounded length: "ranks 0,2,4,... (5000 in all)".
  [[nodiscard]] std::string name() const;

 private:
  RankSet() = default;
  void append(Range range);

  std::vector<Range> ranges_;
};

}  // namespace mpirr::analysis
