// --keep-files: what a replay or a rerun wrote, out of its scratch view.
#pragma once

#include "base/files.h"

namespace mpirr::replay {

// Files below `working_directory` go under their relative paths, others under their absolute ones, and none replaces
// another. Nothing may write to the view any more.
void keep_written_files(const fs::path& view, const fs::path& working_directory, const fs::path& destination);

}  // namespace mpirr::replay
