#pragma once

// The data of a call, from the journal of the rank that received it.

#include <string>
#include <vector>

#include "recording/recording.h"

namespace mpirr::analysis {

struct MessageData {
  std::string heading;    // "received from rank 2 with tag 7"
  std::string signature;  // Empty if it is not known.
  std::string bytes;
  int peer = -1;
  uint64_t posted = 0;  // The call that began the receive.
};

// Each leaves out what is not kept, as under the order engine.
std::vector<MessageData> read_received_data(const recording::RecordedRank& rank, uint64_t call);
std::vector<MessageData> read_sent_data(const recording::Recording& recording, int rank, uint64_t call);

}  // namespace mpirr::analysis
