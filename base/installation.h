// mpirr's own files, found relative to the running program so that an installation can be moved.
#pragma once

#include <array>
#include <string_view>

#include "base/files.h"
#include "base/text.h"

namespace mpirr {

std::string_view version();

fs::path own_executable();

fs::path parts_directory();  // lib/mpirr

// A file there. Throws if the installation lacks it.
fs::path installed_part(std::string_view name);

// The same, under a name that LD_PRELOAD can hold: the loader splits that list at spaces and colons, and has no quotes.
fs::path preloadable_part(std::string_view name);

// Whether it is one of mpirr's libraries.
inline bool is_own_library(std::string_view path) { return file_name(path).starts_with("libmpirr_"); }

// The same, or one of those that rr loads into a rank. debugger/gdb/mpirr_frames.py has these names for gdb.
inline bool is_recorders_library(std::string_view path) {
  return is_own_library(path) ||
         starts_with_any(file_name(path), std::array{"librrpreload", "librraudit", "librrpage"});
}

}  // namespace mpirr
