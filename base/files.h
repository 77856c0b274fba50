// Whole-file operations. What they create is private to its owner, since a recording holds a program's memory.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.h"

namespace mpirr {

namespace fs = std::filesystem;

// fs::status(), for callers to whom a path that cannot be reached is simply not there.
inline fs::file_status quiet_status(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored);
}

// 0 if it is no regular file.
inline uint64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? 0 : size;
}

// Refuses anything but a regular file, so that a FIFO in a recording cannot hang its reader.
Fd open_for_reading(const fs::path& path);

// Refuses to replace a file.
Fd create_file(const fs::path& path);

std::string read_file(const fs::path& path, uint64_t size_limit);

// For /proc and /sys, where a file may be gone at any moment.
std::optional<std::string> read_system_file(const fs::path& path);

// Readers see the old content or the new one, never a part.
void replace_file(const fs::path& path, std::string_view content);

// The bytes in the regular files below `directory` that have no second name.
uint64_t directory_size(const fs::path& directory);

}  // namespace mpirr
