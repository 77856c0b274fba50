// A replay of an edited script takes the edited files from the disk, and lets the interpreter find new modules.
#pragma once

#include <dirent.h>

#include <string_view>

namespace mpirr::journal {

bool runs_edited_script();

// The file whose text the program gets under this name. Null if the name is left to the journal.
const char* edited_text(int directory, const char* path);

// Python finds a module only if the listing of its directory has it. So a recorded listing, of which this is told
// each name, goes on with the modules that it lacks. The second returns false once there are no more.
void note_listed_name(DIR* directory, std::string_view name);
bool list_new_module(DIR* directory, dirent& entry);

}  // namespace mpirr::journal
