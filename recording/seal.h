// A file's length and checksum, taken when it is closed, so that later damage is told from an early end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/files.h"

namespace mpirr::recording {

struct Seal {
  uint64_t size = 0;
  std::string checksum;

  bool operator==(const Seal&) const = default;
};

// XXH3, 64 bits, in hex.
std::string checksum_of(std::string_view bytes);

Seal seal_of(const fs::path& path);

// Throws, naming the file, if it is missing, cut or changed.
void check_seal(const fs::path& path, const Seal& seal);

}  // namespace mpirr::recording
