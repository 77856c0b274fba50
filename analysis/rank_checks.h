#pragma once

// The errors that one rank's calls show by themselves: in its requests, buffers and handles.

#include "analysis/findings.h"
#include "analysis/operations.h"

namespace mpirr::analysis {

class RankChecks : public CallListener {
 public:
  explicit RankChecks(Findings& findings) : findings_(&findings) {}

  void begin_rank(const RankJournal& journal, const format::CallReader& calls) override;
  void begun(const Operation& operation, const format::CallRecord& by) override;
  void finished(const Operation& operation, const format::CallRecord& by, const format::Completion& how) override;
  void called(const format::CallRecord& call) override;
  void end_rank() override;

 private:
  struct OpenRequest {
    CallPlace begun;
    uint64_t address = 0;  // Of a receive.
  };
  struct Buffer {
    uint64_t end;
    uint64_t order;
    CallPlace receive;
  };
  struct Made {
    CallPlace place;
    std::string_view noun;
  };

  CallPlace place(const format::CallRecord& call);
  void follow_requests(const format::CallRecord& call);
  void report_remark(const format::Remark& remark, const format::CallRecord& call);
  void report_open_requests();
  void report_leaks(bool has_finalized);

  Findings* findings_;

  struct OfRank {
    const RankJournal* journal = nullptr;
    std::multimap<uint64_t, const format::Remark*> remarks;  // By the call that they are about.
    std::unordered_map<format::RequestId, OpenRequest> requests;
    std::map<uint64_t, Buffer> buffers;  // Of open receives, by address.
    int64_t quick_requests = 0;
    std::map<SiteId, CallPlace> quick_sites;  // Since there last were none.
    bool knows_quick_ends = false;
    std::map<format::RequestId, Made> persistent;
    std::map<format::CommunicatorId, Made> communicators;
    bool has_finalized = false;
  } own_;
};

}  // namespace mpirr::analysis
