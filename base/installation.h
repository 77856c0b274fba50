// mpirr's own files, found relative to the running program so that an installation can be moved.
#pragma once

#include <string_view>

#include "base/files.h"

namespace mpirr {

std::string_view version();

fs::path own_executable();

// A file in lib/mpirr. Throws if the installation lacks it.
fs::path installed_part(std::string_view name);

// The same, under a name that LD_PRELOAD can hold: the loader splits that list at spaces and colons, and has no quotes.
fs::path preloadable_part(std::string_view name);

}  // namespace mpirr
