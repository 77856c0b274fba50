// The files that the processes of an rr trace mapped, and where a replay looks for their content.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace mpirr::rr {

// In a trace's directory.
inline constexpr std::string_view kMappingsName = "mmaps";

struct MappedFile {
  std::string path;  // As the process saw it.
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t offset = 0;
  uint64_t length = 0;
  uint32_t owner = 0;
  int64_t size = 0;
  int64_t modified = 0;  // In seconds.
  bool shared = false;
  bool writable = false;
  // A name in the trace's directory, or an absolute path. Empty if the content is among the trace's own data.
  std::string backing;
};

// One entry for each mapping.
std::vector<MappedFile> read_mapped_files(const fs::path& trace);

// Changes `backing` from each key to its value. It also ends rr's own check of all backing files by inode, which only
// warns, and does so for every copied recording; the caller must check their content.
void move_backing_files(const fs::path& trace, const std::map<std::string, std::string>& moves);

}  // namespace mpirr::rr
