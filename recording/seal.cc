#include "recording/seal.h"

#include <xxhash.h>

#include <memory>
#include <vector>

#include "base/error.h"

namespace mpirr::recording {

std::string checksum_of(std::string_view bytes) {
  return fmt::format("{:016x}", XXH3_64bits(bytes.data(), bytes.size()));
}

Seal seal_of(const fs::path& path) {
  const Fd file = open_for_reading(path);
  const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(), XXH3_freeState);
  XXH3_64bits_reset(state.get());
  uint64_t size = 0;
  std::vector<char> buffer(size_t{1} << 16U);
  for (auto piece = read_some(file.get(), buffer); !piece.empty(); piece = read_some(file.get(), buffer)) {
    XXH3_64bits_update(state.get(), piece.data(), piece.size());
    size += piece.size();
  }
  return {size, fmt::format("{:016x}", XXH3_64bits_digest(state.get()))};
}

void check_seal(const fs::path& path, const Seal& seal) {
  const Seal found = seal_of(path);
  if (found.size != seal.size) {
    throw Error("{} is damaged: it ends at offset {}, and had {} bytes when it was recorded; copy it again",
                path.string(), found.size, seal.size);
  }
  if (found != seal) {
    throw Error("{} is damaged: bytes between offsets 0 and {} changed after it was recorded; copy it again",
                path.string(), seal.size);
  }
}

}  // namespace mpirr::recording
