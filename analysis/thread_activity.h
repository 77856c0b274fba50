// Whether a thread was waiting when its rank ended: inside a call, or in a loop of polls that found nothing.
#pragma once

#include <map>
#include <optional>
#include <tuple>
#include <vector>

#include "format/call_record.h"

namespace mpirr::analysis {

class ThreadActivity {
 public:
  // Each of the thread's calls, in order.
  void add(const format::CallRecord& call);

  // The calls of which any one would let the thread go on. Empty if it was not waiting. A poll has the start time of
  // its loop. `end_ns` is when the rank ended, if that is known.
  [[nodiscard]] std::vector<format::CallRecord> waiting_calls(std::optional<uint64_t> end_ns) const;

  // A poll or a local call that it was inside.
  [[nodiscard]] const std::optional<format::CallRecord>& brief_call() const { return brief_; }
  // Those that it polled with until it called MPI_Abort.
  [[nodiscard]] std::vector<format::CallRecord> polls_before_abort() const;
  // A thread that has only read MPI_Wtime is no more likely to end a wait than one that has never called MPI.
  [[nodiscard]] bool communicates() const { return communicates_; }

 private:
  [[nodiscard]] std::vector<format::CallRecord> lasting_polls(std::optional<uint64_t> end_ns) const;

  bool communicates_ = false;
  using PollKey = std::tuple<uint64_t, uint64_t, int, int>;  // The site, a request or communicator, a peer, a tag.

  std::optional<format::CallRecord> unfinished_;
  std::optional<format::CallRecord> brief_;
  std::map<PollKey, format::CallRecord> polls_;  // Since the last call that achieved something.
  uint64_t first_poll_ns_ = 0;
  uint64_t last_poll_ns_ = 0;
};

}  // namespace mpirr::analysis
