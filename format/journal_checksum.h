// The hashes of the journal and the file store: XXH3, compiled in, so that a rank loads no further library.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "format/journal_format.h"

namespace mpirr::format {

uint64_t checksum(Bytes bytes, uint64_t seed);

// For bytes that come in pieces. Gives what checksum() gives for the whole.
class RunningChecksum {
 public:
  explicit RunningChecksum(uint64_t seed);

  void add(Bytes bytes);
  [[nodiscard]] uint64_t value() const;
  // The 128-bit variant, in hexadecimal: wide enough to name contents by.
  [[nodiscard]] std::string wide_value() const;

 private:
  alignas(64) std::array<std::byte, 576> state_;  // An XXH3_state_t, whose header is too heavy to include here.
};

// What JournalHeader::seal_checksum must be.
uint64_t seal_checksum(JournalHeader header, std::span<const CallSlot> used_slots);

}  // namespace mpirr::format
