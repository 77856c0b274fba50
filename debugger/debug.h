// `mpirr debug`: a gdb server for the ranks of a recording, and a gdb that is attached to it.
#pragma once

#include "debugger/destination.h"
#include "recording/recording.h"
#include "replay/request.h"

namespace mpirr::debugger {

struct DebugRequest {
  replay::ReplayRequest replay;
  Destination at;
  std::optional<uint16_t> port;  // If given, no gdb is started.
  std::vector<std::string> gdb_arguments;
};

// Without a port this process becomes gdb, so that signals, job control and the exit status are gdb's own. It is then a
// child that serves, and returns.
int debug(const recording::Recording& recording, const recording::RecordedRank& rank, const DebugRequest& request);

}  // namespace mpirr::debugger
