// Unpacks a pack.
//
// The file may be hostile. Only directories, regular files and hard links among them are made, none with a name that
// leaves the directory, and never a symbolic link, so no later name can lead outside either.
#pragma once

#include <cstdint>

#include "base/files.h"

namespace mpirr::pack {

// docs/limits.md states these. A larger pack can be unpacked with tar.
inline constexpr uint64_t kMostUnpackedBytes = uint64_t{64} << 30U;
inline constexpr uint64_t kMostUnpackedFiles = 1'000'000;
inline constexpr int kDeepestUnpackedName = 64;

// `directory` is private and empty. Returns the recording within it.
fs::path unpack(const fs::path& pack, const fs::path& directory);

}  // namespace mpirr::pack
