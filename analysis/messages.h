// Matches each receive to its send, through wildcards and derived communicators, by MPI's ordering rule alone.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/operations.h"
#include "analysis/sorted_records.h"
#include "base/progress.h"
#include "recording/recording.h"

namespace mpirr::analysis {

// One of the two calls of a message. Times are on the rank's own clock, as in CallStamp.
struct MessageEnd {
  uint64_t call = 0;
  uint64_t time_ns = 0;
  uint32_t thread = 0;
  int rank = 0;  // In MPI_COMM_WORLD.
};

struct Message {
  // The start of the call that began the send: MPI_Send, MPI_Isend, MPI_Start. `call` is 0 if the sender is not in
  // the recording, or its journal ends before the send.
  MessageEnd sent;
  // The last nanosecond of the call that gave the program the message: MPI_Recv, MPI_Mprobe, MPI_Wait.
  MessageEnd received;
  uint64_t posted = 0;  // The call that began the receive.
  uint64_t bytes = 0;
  int tag = 0;
  // False if it may be a neighbour in its channel instead: two threads used the channel at once, or an earlier
  // wildcard receive, which never finished, may have taken a message from it.
  bool certain = true;
};

// Every message that `ranks` received. Sends are looked for among the same ranks, and ranks without a journal are
// passed over. Memory does not grow with the number of messages.
class MatchedMessages {
 public:
  // `progress` counts the calls that have been read.
  MatchedMessages(const recording::Recording& recording, const std::vector<int>& ranks, Progress* progress = nullptr);

  [[nodiscard]] uint64_t size() const { return entries_.size(); }

  // By receiver, and then in the order of reception.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (SortedRecords<Entry>::Cursor entry(entries_); entry.get() != nullptr; entry.advance())
      visit(entry.get()->message);
  }

 private:
  struct Entry {
    uint64_t number;
    Message message;

    bool operator<(const Entry& other) const { return number < other.number; }
  };

  SortedRecords<Entry> entries_;
};

// The messages that `rank` received, in that order, and without the sends of other ranks.
std::vector<Message> messages_received(const recording::Recording& recording, int rank);

// The one at `index` among those, with its send. Reads the journals of the two ranks only.
Message match_message(const recording::Recording& recording, int rank, size_t index);

// Where the data of a rank's call came from, if that call is a collective.
struct CollectiveSource {
  std::string function;
  Pattern pattern = Pattern::kOther;
  std::optional<int> root;  // Nothing unless one other rank alone gave the data, as in MPI_Bcast.
  uint64_t call = 0;        // The root's, or 0 if that is not in the recording.
};
std::optional<CollectiveSource> collective_source(const recording::Recording& recording, int rank, uint64_t call);

}  // namespace mpirr::analysis
