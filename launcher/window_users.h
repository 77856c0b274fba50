// Whether a command will call MPI_Win_allocate_shared, as far as that shows before it runs.
#pragma once

#include <optional>

#include "base/process.h"
#include "launcher/libraries.h"

namespace mpirr::launcher {

// The program, library or script that has the call.
std::optional<fs::path> find_user_of_shared_windows(const Launch& command, const LinkedLibraries& libraries);

}  // namespace mpirr::launcher
