// What an ELF file takes from shared libraries, and what it holds.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"

namespace mpirr::symbols {

// None if it cannot be read, or is no dynamically linked ELF file.
std::vector<std::string> imported_symbols(const fs::path& path);

std::vector<std::string> section_names(const fs::path& path);

}  // namespace mpirr::symbols
