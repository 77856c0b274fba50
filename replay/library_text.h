// Takes what the MPI library printed out of a rank's recorded standard output. A `calls` replay has another library.
#pragma once

#include <optional>
#include <string>

#include "recording/recording.h"

namespace mpirr::replay {

struct ProgramsOutput {
  std::string text;
  bool is_whole = true;  // If not, it ends where the library's text was no longer kept.
};

// Nothing if the library printed nothing.
std::optional<ProgramsOutput> without_library_text(const recording::RecordedRank& rank);

}  // namespace mpirr::replay
