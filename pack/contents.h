// What goes into a pack for each rank: its own files, checked on the way, and those that a replay would otherwise
// seek on this machine. Files that must differ from the recording's are drafted in a scratch directory.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pack/archive_writer.h"
#include "pack/pack.h"

namespace mpirr::pack {

struct Contents {
  std::vector<Member> members;    // Named relative to the job's directory.
  std::set<std::string> missing;  // Files that are gone or have changed since the recording.
  std::set<std::string> secrets;  // The names of the variables that were left out.
  std::map<std::string, std::vector<int>> machines;
  std::vector<int> dataless;  // The ranks that only a rerun brings to their end.
  bool has_traces = false;
};

Contents gather_contents(const recording::Recording& recording, const PackRequest& request, const fs::path& scratch);

}  // namespace mpirr::pack
