#include "format/journal_checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <new>

#include "format/journal_encoding.h"

namespace mpirr::format {

uint64_t checksum(Bytes bytes, uint64_t seed) { return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed); }

RunningChecksum::RunningChecksum(uint64_t seed) : state_() {
  static_assert(sizeof(XXH3_state_t) <= sizeof(state_) && alignof(XXH3_state_t) <= alignof(RunningChecksum));
  XXH3_64bits_reset_withSeed(new (state_.data()) XXH3_state_t(), seed);
}

void RunningChecksum::add(Bytes bytes) {
  XXH3_64bits_update(reinterpret_cast<XXH3_state_t*>(state_.data()), bytes.data(), bytes.size());
}

uint64_t RunningChecksum::value() const {
  return XXH3_64bits_digest(reinterpret_cast<const XXH3_state_t*>(state_.data()));
}

std::string RunningChecksum::wide_value() const {
  XXH128_canonical_t digest;
  XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(reinterpret_cast<const XXH3_state_t*>(state_.data())));
  return to_hexadecimal(bytes_of(digest));
}

uint64_t seal_checksum(JournalHeader header, std::span<const CallSlot> used_slots) {
  header.seal_checksum = 0;
  return checksum(std::as_bytes(used_slots), checksum(bytes_of(header), 0));
}

}  // namespace mpirr::format
