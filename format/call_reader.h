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

  // Null at the end. Valid until the next call.
  const CallRecord* next();

  // One that a call read so far has made, else null. Valid as long as this reader.
  [[nodiscard]] const Communicator* communicator(CommunicatorId id) const;

 private:
  const JournalRecord* next_record();
  Bytes load(const JournalRecord& record);
  void queue_loop(const JournalRecord& first);
  void identify(Communicator& made);

  const JournalReader* journal_;
  RecordCursor records_;
  bool at_end_ = false;
  std::deque<CallRecord> queue_;
  std::unordered_map<CommunicatorId, Communicator> communicators_;
  std::unordered_map<uint64_t, uint64_t> lineages_;  // How many communicators each parent and membership has had.
  CallRecord call_;
};

// The calls that the rank was inside when it ended, by number, without a scan.
std::vector<CallRecord> read_unfinished_calls(const JournalReader& journal);

}  // namespace mpirr::format
