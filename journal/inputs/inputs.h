// What the library's start needs of the inputs. The rest of this folder is interposers, and what they share.
#pragma once

#include <string>

namespace mpirr::journal {

// Journals what standard input is, as the program's first input. A replay puts a stand-in in its place.
void take_standard_input();

// The rest are for a replay.

void clear_scratch_view();
// Enters the directory, or its double in the scratch view if it is gone. Returns 0, or stops the replay.
int enter_directory(const std::string& path);
void prepare_forked_child();
int live_pid();

}  // namespace mpirr::journal
