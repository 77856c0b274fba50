// `mpirr sender`: which call of which rank gave this one its data.
#pragma once

#include <optional>
#include <string>

#include "debugger/travel/stop_record.h"
#include "recording/recording.h"

namespace mpirr::debugger {

struct Sender {
  int rank = 0;
  uint64_t call = 0;
  std::string explanation;
};

// For the rank's call `named`; or else for the call that it is in, or the last message before `present`.
// Throws if there is none, or no one answer.
Sender find_sender(const recording::Recording& recording, int rank, const StopRecord& present,
                   std::optional<uint64_t> named);

}  // namespace mpirr::debugger
