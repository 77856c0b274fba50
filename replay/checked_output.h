// Standard output on its way from a rank that runs its program again to the user.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "replay/output_check.h"

namespace mpirr::replay {

struct OutputFindings {
  std::optional<std::string> difference;
  uint64_t missing_bytes = 0;  // Recorded ones that did not come.
  std::string caveat;          // What could not be checked.
};

class CheckedOutput {
 public:
  // If `wrapped`, a script may have printed before and after the rank.
  CheckedOutput(const recording::RecordedRank& rank, bool wrapped);

  // Returns what the user is to see of it. `cut_short` says whether the rank's buffers were lost when it was recorded:
  // what a replay flushes from them is no part of the record.
  std::string_view pass(std::string_view piece, const std::function<bool()>& cut_short);

  // Whether the rank has printed all that is still expected of it.
  [[nodiscard]] bool is_complete() const { return check_.difference() || missing_bytes() == 0; }

  OutputFindings conclude(bool ran_to_end);

 private:
  [[nodiscard]] bool rest_is_the_ranks() const { return !wrapped_ || (started_ && !wrapper_outlives_); }
  [[nodiscard]] uint64_t missing_bytes() const { return rest_is_the_ranks() ? check_.missing_bytes() : 0; }

  OutputCheck check_;
  bool wrapped_;
  bool wrapper_outlives_;
  bool was_killed_;
  bool started_ = false;
};

}  // namespace mpirr::replay
