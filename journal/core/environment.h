// The two environments of a replayed rank. The one that it is started with suits an MPI library without peers, and
// tools. The program sees the recorded one, exactly.
#pragma once

#include <string>
#include <vector>

namespace mpirr::journal {

// Sets the present environment aside as the library's.
void show_recorded_environment(char** entries);

// Null outside a replay.
char** library_environment_at_start();

// These nest, and do nothing outside a replay.
void use_library_environment();
void use_program_environment();

// A null-terminated array that lives for ever, as do its strings.
char** lasting_strings(const std::vector<std::string>& strings);

std::vector<std::string> strings_of(char* const* list);

}  // namespace mpirr::journal
