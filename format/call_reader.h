// Reads a rank's MPI calls from its journal, one at a time:
//
//   const JournalReader journal(path);
//   for (CallReader calls(journal); const CallRecord* call = calls.next();) ...
//
// Calls come in the order in which they returned, and then those that never did. That is the order of their numbers,
// except among threads, and that the calls of a callback come before the call that ran it.
// Memory grows only with the number of threads and communicators. Faults are thrown as mpirr::Error.
#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "format/call_record.h"
#include "format/journal_reader.h"

namespace mpirr::format {

class CallReader {
 public:
  // With `from_call`, it leaves out most of the calls before that one, and so knows no communicator that they made.
  explicit CallReader(const JournalReader& journal, uint64_t from_call = 0)
      : journal_(&journal), records_(journal, journal.find_call(from_call)) {}
  CallReader(const JournalReader& journal, Extent extent);

  // Null at the end. Valid until the next call.
  const CallRecord* next();

  // What the journal has after its gap, if that is being read; and whether the call just given is from there.
  [[nodiscard]] const std::optional<LastCalls>& last_calls() const { return last_; }
  [[nodiscard]] bool is_past_gap() const { return is_past_gap_; }

  // One that a call read so far has made, else null. Valid as long as this reader.
  [[nodiscard]] const Communicator* communicator(CommunicatorId id) const;

 private:
  const JournalRecord* next_record();
  Bytes load(const JournalRecord& record);
  void queue_loop(const JournalRecord& first);
  void identify(Communicator& made, uint64_t count);

  const JournalReader* journal_;
  RecordCursor records_;
  Extent extent_ = Extent::kUnbroken;
  std::optional<LastCalls> last_;
  bool is_past_gap_ = false;
  size_t next_summary_ = 0;
  size_t next_last_ = 0;
  bool at_end_ = false;  // Of the records, or past the gap of the last calls.
  std::deque<CallRecord> queue_;
  std::unordered_map<CommunicatorId, Communicator> communicators_;
  std::unordered_map<uint64_t, uint64_t> lineages_;  // How many communicators each parent and membership has had.
  CallRecord call_;
};

// The calls that the rank was inside when it ended, by number, without a scan.
std::vector<CallRecord> read_unfinished_calls(const JournalReader& journal, Extent extent = Extent::kUnbroken);

}  // namespace mpirr::format
