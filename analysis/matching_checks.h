#pragma once

// The errors that show when the ranks' events are put together: ends that disagree, and hidden deadlocks.

#include "analysis/findings.h"
#include "analysis/happens_before.h"
#include "analysis/survey.h"

namespace mpirr::analysis {

inline CallPlace place_of(const Step& step) { return {step.rank, step.call, step.site}; }

// `bytes` of the first's type meet the second's.
void check_types(Findings& findings, const CallPlace& sender, std::string_view sent, const CallPlace& receiver,
                 std::string_view received, uint64_t bytes);

class MatchingChecks : public Observer {
 public:
  MatchingChecks(const JobSurvey& job, const History& history, Findings& findings)
      : job_(&job), history_(&history), findings_(&findings) {}

  void matched(const Delivery& delivery) override;
  void joined(const Meeting& meeting, const Step& join) override;
  void would_deadlock(std::span<const Step> cycle) override;
  void never_received(const Delivery& delivery, const Step* wildcard) override;

 private:
  struct Agreement {
    std::optional<Step> sender;  // The first whose type is known.
    std::optional<Step> receiver;
    int64_t balance = 0;
    bool is_whole = true;  // Each has finished, and so has its details.
  };

  void check_room(const Step& send, const Step& receive);
  void check_absent(const Meeting& meeting, const Step& join);

  const JobSurvey* job_;
  const History* history_;
  Findings* findings_;
  BySlot<Agreement> agreements_;
  std::set<uint32_t> skipped_in_;
};

}  // namespace mpirr::analysis
