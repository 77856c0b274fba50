// Writes files into a .tar.zst, those with the same content once.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/output_file.h"
#include "format/journal_format.h"
#include "recording/seal.h"

namespace mpirr::pack {

struct Member {
  fs::path name;  // In the archive.
  fs::path source;
  std::optional<recording::Seal> content;  // Members with the same become hard links.
  bool executable = false;
  std::vector<format::Patch> patches;  // Applied on the way.
};

struct ArchiveTotals {
  uint64_t bytes = 0;
  uint64_t unpacked_bytes = 0;
};

// Commits `output`.
ArchiveTotals write_archive(OutputFile& output, const std::vector<Member>& members);

}  // namespace mpirr::pack
