// What a command will ask for that rr cannot give it, as far as that shows before it runs.
#pragma once

#include <optional>

#include "base/process.h"
#include "launcher/libraries.h"

namespace mpirr::launcher {

// These return the program, library or script in which it shows.
std::optional<fs::path> find_user_of_shared_windows(const Launch& command, const LinkedLibraries& libraries);
std::optional<fs::path> find_user_of_gpus(const Launch& command, const LinkedLibraries& libraries);

}  // namespace mpirr::launcher
