#pragma once

// The checks of `mpirr check`, and the choice of leads for `mpirr why`, over one reading of the journals.

#include "analysis/diagnosis.h"
#include "analysis/failures.h"
#include "analysis/history.h"
#include "analysis/races.h"
#include "analysis/rank_checks.h"
#include "analysis/twists.h"
#include "analysis/unmatched.h"
#include "analysis/window_checks.h"

namespace mpirr::analysis {

class Inspection {
 public:
  Inspection(const recording::Recording& recording, symbols::SourceResolver& resolver);

  // For the survey. Without them, only the ranks' last states are judged.
  std::vector<CallListener*> listeners() { return {&writer_, &rank_checks_, &window_checks_, &twists_}; }

  // Fills in the findings and leads, when the rest is there. `failed` is the first failure, if that is the cause.
  void conclude(const JobSurvey& job, const Unmatched& unmatched, const Failure* failed, Diagnosis& diagnosis);

  [[nodiscard]] History& history() { return history_; }
  [[nodiscard]] const TwistLog& twists() const { return twists_; }
  [[nodiscard]] const std::vector<Race>& races() const { return races_; }

 private:
  void add_final_errors(const JobSurvey& job, const Diagnosis& diagnosis);

  symbols::SourceResolver* resolver_;
  History history_;
  HistoryWriter writer_{history_};
  Findings findings_{history_.sites};
  RankChecks rank_checks_{findings_};
  WindowChecks window_checks_{history_, writer_, findings_};
  TwistLog twists_{history_.sites};
  std::vector<Race> races_;
};

}  // namespace mpirr::analysis
