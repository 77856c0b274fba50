#pragma once

// Errors in one-sided communication: accesses outside an epoch or outside the window, and epochs that never end.

#include "analysis/findings.h"
#include "analysis/history.h"

namespace mpirr::analysis {

class WindowChecks : public CallListener {
 public:
  WindowChecks(const History& history, const HistoryWriter& writer, Findings& findings)
      : history_(&history), writer_(&writer), findings_(&findings) {}

  void begin_rank(const RankJournal& journal, const format::CallReader& calls) override;
  void called(const format::CallRecord& call) override;
  // Once all ranks are in.
  void check_bounds();

 private:
  struct Epochs {
    uint32_t thread = 0;
    bool is_shared = false;  // Among threads, whose order is not known.
    bool has_fence = false;
    std::optional<CallPlace> unfenced;  // An access that only another fence completes.
    std::map<int, CallPlace> open;      // By the target of a lock, or one of the keys in the source.
  };
  struct Access {
    CallPlace place;
    uint64_t displacement = 0;
    uint64_t extent = 0;
  };
  struct Memory {
    uint64_t size = 0;
    uint64_t unit = 0;  // 0 if it is not known.
    Access furthest;    // These two may be read before the above.
    Access longest;
  };

  void access(const format::CallRecord& call, const CallPlace& here, Epochs& epochs);
  void synchronize(const format::CallRecord& call, const CallPlace& here, Epochs& epochs);
  void close(Epochs& epochs, const format::CallRecord& by);
  void report(const CallPlace& place, std::string_view what);

  const History* history_;
  const HistoryWriter* writer_;
  Findings* findings_;
  const RankJournal* journal_ = nullptr;
  const format::CallReader* calls_ = nullptr;
  std::map<format::CommunicatorId, Epochs> windows_;
  std::map<std::pair<uint64_t, int>, Memory> memories_;  // By identity and member.
};

}  // namespace mpirr::analysis
