// `mpirr pack`: some ranks of a recording and all that their replay needs, in one file. The recording is only read.
#pragma once

#include <string>
#include <vector>

#include "recording/recording.h"

namespace mpirr::pack {

struct PackRequest {
  std::vector<int> ranks;
  fs::path output;
  bool with_traces = true;
  bool keep_secrets = false;
};

// Tells the user what the file holds, and what it lacks.
void write_pack(const recording::Recording& recording, const PackRequest& request);

// What `why` said of all the ranks, if this is a pack that lacks some. Empty otherwise. Safe to print.
std::string packed_report(const recording::Recording& recording);

}  // namespace mpirr::pack
