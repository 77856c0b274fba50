// Makes sure that an rr trace will be replayed with the files that the rank mapped, or not at all.
#pragma once

#include "recording/manifest.h"

namespace mpirr::launcher {

// Stores, once per job, the executable and the user's libraries that rr could not link, since a rebuild would replace
// them, and the copies that rr made, as far as there is room. Seals these, the trace's own files, and the files that it
// only names.
void secure_trace_files(const fs::path& rank_directory, const fs::path& executable, recording::RankEnd& end);

}  // namespace mpirr::launcher
