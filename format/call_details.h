#pragma once

// What a finished call's record says for `check`, `diff` and `why` beyond its outcome. A replay compares the digest,
// and needs none of the rest. Format 1, and the last calls of a full journal, have none.

#include <array>
#include <cstdint>

#include "format/journal_encoding.h"

namespace mpirr::format {

enum NonFinite : uint8_t { kHasInfinity = 1, kHasNan = 2 };

// 0 is "none" or "not known" in each.
struct CallDetails {
  uint64_t digest = 0;     // Of the data that the call sends.
  uint64_t sent_type = 0;  // See type_signature.h.
  uint64_t received_type = 0;
  uint64_t address = 0;  // Of a receive's buffer, if that has no gaps and another receive may be open with it.
  // How many requests the call ended that its head cannot name, since the library had finished them at once.
  uint64_t quick_ends = 0;
  uint64_t choice_distance = 0;  // From the record's end back to a small sum or fetch, which is among the results.
  uint64_t choice_digest = 0;    // Of a large one.
  uint64_t non_finite = 0;       // NonFinite bits, of the data that it sends.
  // In a collective whose shares may differ: bytes sent less bytes received, zigzagged. The members' add up to 0.
  uint64_t balance = 0;
  // A new window's size and displacement unit; or of an access, where it ends after its displacement, and that.
  uint64_t extent = 0;
  uint64_t displacement = 0;
};

// A mask of the fields that are there, the digest as it is, and the others as numbers.
inline constexpr std::array kDetailNumbers = {
    &CallDetails::sent_type,       &CallDetails::received_type, &CallDetails::address,    &CallDetails::quick_ends,
    &CallDetails::choice_distance, &CallDetails::choice_digest, &CallDetails::non_finite, &CallDetails::balance,
    &CallDetails::extent,          &CallDetails::displacement};

inline uint64_t detail_mask(const CallDetails& details) {
  uint64_t mask = details.digest != 0 ? 1 : 0;
#pragma GCC unroll 16
  for (size_t i = 0; i < kDetailNumbers.size(); ++i) mask |= details.*kDetailNumbers[i] != 0 ? 2 << i : 0;
  return mask;
}

inline void encode(FieldEncoder& out, const CallDetails& details, uint64_t mask) {
  out.number(mask);
  if (details.digest != 0) out.raw(bytes_of(details.digest));
  for (mask >>= 1; mask != 0; mask &= mask - 1) out.number(details.*kDetailNumbers[__builtin_ctzll(mask)]);
}

inline CallDetails decode_details(FieldDecoder& in) {
  CallDetails details;
  uint64_t mask = in.number((2 << kDetailNumbers.size()) - 1);
  if ((mask & 1) != 0) details.digest = in.fixed<uint64_t>();
  for (mask >>= 1; mask != 0; mask &= mask - 1) details.*kDetailNumbers[__builtin_ctzll(mask)] = in.number();
  return details;
}

}  // namespace mpirr::format
