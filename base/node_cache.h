// What all of a user's jobs on one host share, and can lose at any time.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/files.h"

namespace mpirr {

fs::path node_cache_directory();

// The result of a slow probe, which runs once for each `key`, boot and build of mpirr, however many ranks ask at once.
// If it throws, nothing is remembered.
std::string remember_on_node(std::string_view name, std::string_view key, const std::function<std::string()>& probe);

// Text that changes when the file does, for use in a key.
std::string file_identity(const fs::path& path);

}  // namespace mpirr
