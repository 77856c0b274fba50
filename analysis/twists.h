// What chaos did to a job (format/chaos.h), from the remarks in its journals.
#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis.h"
#include "analysis/operations.h"
#include "analysis/sites.h"
#include "format/chaos.h"

namespace mpirr::analysis {

struct MadeTwist {
  format::Twist twist;
  std::optional<SiteId> site;
  std::string subject;
  std::string detail;
};

class TwistLog : public CallListener {
 public:
  explicit TwistLog(Sites& sites) : sites_(&sites) {}

  void begin_rank(const RankJournal& journal, const format::CallReader& calls) override;
  void called(const format::CallRecord& /*call*/) override {}

  // By rank, and then in the order of their making. One that all ranks share is there once.
  [[nodiscard]] const std::vector<MadeTwist>& all() const { return all_; }
  [[nodiscard]] ChaosSummary summarize() const;

 private:
  [[nodiscard]] std::string describe(const MadeTwist& made) const;

  Sites* sites_;
  std::vector<MadeTwist> all_;
  std::vector<format::Twist> shared_;
  uint64_t seed_ = 0;
};

}  // namespace mpirr::analysis
