// A saved stack, cut down to the program's own part of it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "recording/stacks.h"
#include "symbols/source_lines.h"

namespace mpirr::analysis {

struct Frame {
  const symbols::SourceLocation* location = nullptr;
  bool in_runtime = false;  // In libc, MPI or the like, rather than the program.

  // "solve at solver.c:88", or "PMPI_Recv in libmpi.so.40": alike for all addresses in a function of the runtime.
  [[nodiscard]] std::string describe() const;
};

struct ThreadStack {
  int signal = 0;
  int64_t time_ns = 0;
  bool is_main = false;
  bool is_in_recorder = false;  // The thread ran mpirr's own code, rather than code that mpirr had passed a call on to.
  // Innermost first: the function of the runtime that the program had called, if any, and then the program's frames.
  std::vector<Frame> frames;

  int thread = 0;
  int mutex_owner = 0;  // See recording::SavedStack.

  // The innermost of the program's frames, preferring one with a line. Null if there is none.
  [[nodiscard]] const symbols::SourceLocation* program_location() const;
};

// Adds to `problems` why the program's frames lack lines, where they do.
ThreadStack summarise_stack(const recording::SavedStack& stack, const recording::RecordedRank& rank,
                            symbols::SourceResolver& resolver, std::set<std::string>& problems);

}  // namespace mpirr::analysis
