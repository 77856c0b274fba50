// Finding the program and libraries that a rank ran: at their recorded paths, or else as `mpirr pack` copied them.
#pragma once

#include <string>
#include <vector>

#include "format/journal_reader.h"
#include "recording/recording.h"

namespace mpirr::replay {

// Refuses one that is gone or has changed.
fs::path find_recorded_executable(const recording::RecordedRank& rank, const format::JournalReader& journal);

struct LibraryChoice {
  std::vector<std::string> substitutes;  // As in journal::Settings.
  std::vector<std::string> changed;      // These will be loaded although they are not the builds that ran.
};

LibraryChoice choose_libraries(const recording::RecordedRank& rank, const std::vector<format::Module>& modules);

// Fills a new directory, for LD_LIBRARY_PATH, with links to the substitutes.
void link_substitutes(const std::vector<std::string>& substitutes, const fs::path& directory);

}  // namespace mpirr::replay
