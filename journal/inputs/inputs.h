// What the library's start needs of the inputs. The rest of this folder is interposers, and what they share.
#pragma once

#include <unistd.h>

#include <string>

namespace mpirr::journal {

// As the program's first input, journals what its standard input is.
inline void take_standard_input() {}

// In a replay, outside the program.
inline void clear_scratch_view() {}
inline void enter_directory(const std::string& path) { (void)!chdir(path.c_str()); }
inline void prepare_forked_child() {}
inline int live_pid() { return getpid(); }

}  // namespace mpirr::journal
