// Reads a rank's MPI calls from its journal, one at a time:
//
//   const JournalReader journal(path);
//   for (CallReader calls(journal); const CallRecord* call = calls.next();) ...
//
// Calls come in the order in which they returned, and then those that never did. That is the order of their numbers,
// except among threads, and that the calls of a callback come before the call that ran it.
// Memory grows only with the number of threads and communicators. Faults are thrown as mpirr::Error.
#pragma once

#include <unordered_map>
#include <vector>

#include "format/call_record.h"
#include "format/journal_reader.h"

namespace mpirr::format {

class CallReader {
 public:
  explicit CallReader(const JournalReader& journal) : journal_(&journal), records_(journal) {}

  // Null at the end. Valid until the next call.
  const CallRecord* next();

  // One that a call read so far has made, else null. Valid as long as this reader.
  [[nodiscard]] const Communicator* communicator(CommunicatorId id) const;

 private:
  // A call or input of one thread, as far as a later repeat needs it.
  struct Event {
    bool is_call = false;
    uint64_t offset = 0;
    Bytes head;
    CallSite site;
  };
  struct History {
    void add(const Event& event);
    [[nodiscard]] Event before(uint64_t distance) const { return ring[(seen - distance) % kMaxRepeatPeriod]; }

    std::vector<Event> ring;
    uint64_t seen = 0;
    uint64_t last_ns = 0;
  };
  // A call that is yet to be handed out.
  struct Queued {
    uint64_t offset = 0;
    Bytes head;
    CallStamp stamp;
    uint32_t thread = 0;
    bool finished = true;
    uint64_t further_times = 0;
  };

  const CallRecord* load(const Queued& source);
  void queue_repeat(const JournalRecord& record, History& history);
  void queue_unfinished();
  void identify(Communicator& made);

  const JournalReader* journal_;
  RecordCursor records_;
  bool at_end_ = false;
  std::unordered_map<uint32_t, History> threads_;
  std::vector<Queued> queue_;  // The next is last.
  std::unordered_map<CommunicatorId, Communicator> communicators_;
  std::unordered_map<uint64_t, uint64_t> lineages_;  // How many communicators each parent and membership has had.
  CallRecord call_;
};

// The calls that the rank was inside when it ended, by number, without a scan.
std::vector<CallRecord> read_unfinished_calls(const JournalReader& journal);

}  // namespace mpirr::format
