// The rr of this node, and how it has to be run here.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace mpirr::rr {

struct Program {
  fs::path path;
  std::string version;
  std::vector<std::string> start;  // The words that run it.
};

// MPIRR_RR, or else the one that mpirr brings, or else rr in PATH. Throws, with the remedy, if there is none.
Program find_rr();

struct Recorder {
  Program program;
  bool counters = false;          // With hardware counters rr places every event, and can run backwards.
  bool buffered = false;          // Without its system call buffer rr is several times slower.
  bool watches_blocking = false;  // The shim's thread stands in for the event that the buffer needs.
};

struct Probe {
  std::optional<Recorder> recorder;
  std::string problem;          // If there is no recorder: why, and what to do.
  std::string counter_problem;  // If counters were tried in vain: the first line of what rr said.
};

// Finds the best way to run rr, by recording and replaying a short command in each. MPIRR_RR_COUNTERS=0 leaves out
// those with counters, and 1 takes them although rr warns of them. A success is remembered until the node, rr or mpirr
// changes, unless `afresh`.
Probe probe(bool afresh = false);

// Whether the kernel offers this process a hardware counter. rr may still be unable to use it.
bool has_hardware_counter();

}  // namespace mpirr::rr
