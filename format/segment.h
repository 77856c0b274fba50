// A segment: a stretch of a journal that is checked and decoded without any other.
//
// Segments begin at multiples of kSegmentSize from kFirstRecordOffset, and each says how far the rank had got before
// it. So they are their own index: a search by halves finds any call.
//
// Most of a record is what its *shape* had last time: a shape is a kind, a thread, a call site and a length of head.
// The first record of a shape in a segment defines it, and later ones give its number and the bytes that differ.
#pragma once

#include <bit>
#include <cstdint>

#include "format/journal_checksum.h"
#include "format/journal_encoding.h"

namespace mpirr::format {

inline constexpr uint64_t kSegmentSize = 128 << 10;

struct SegmentHeader {
  [[nodiscard]] uint64_t right_mark(uint64_t offset) const {
    return checksum(bytes_of(std::array{size, last_call, last_time, data_offset, inputs_offset}), offset);
  }
  [[nodiscard]] uint32_t used() const { return static_cast<uint32_t>(commit); }

  uint64_t commit;       // The bytes used, under 32 bits of their SegmentSum. Storing it commits a record.
  uint64_t size;         // kSegmentSize, or a multiple for the sake of a long head or a long loop.
  uint64_t last_call;    // The highest number in earlier segments.
  uint64_t last_time;    // In kTimeUnitNs. The first record's time counts from here.
  uint64_t data_offset;  // Of the payload of its first call, and likewise its first input.
  uint64_t inputs_offset;
  uint64_t mark;  // Tells a header from the middle of a large segment.
};

// A record begins with its shape's number, or 0 if it defines one, and these below it.
enum RecordFlag : uint8_t {
  kResizesPayload = 1 << 0,
  kIsIrregular =
      1 << 1,  // It has one of the next flags, follows a repeated call, or has a number that is not the next.
};
enum IrregularFlag : uint8_t { kIsRepeat = 1 << 0, kWidensMask = 1 << 1 };
inline constexpr int kRecordFlagBits = 2;  // Of either kind.

// No clock is better, and each digit that times lack is half a byte less.
inline constexpr uint64_t kTimeUnitNs = 10;

// The checksum of a segment's records, which follows them as they are appended: a rank can die after any of them, and
// XXH3 would take longer to finish than the record takes to write.
class SegmentSum {
 public:
  SegmentSum() = default;
  explicit SegmentSum(uint64_t offset) : offset_(offset), state_(offset) {}

  // The commit word for the first `used` bytes, which are more than last time and do not end in a counter.
  uint64_t commit(const std::byte* segment, uint64_t used) {
    uint64_t state = state_;
    uint64_t done = done_;
    for (; done + kWord < used; done += kWord) {
      const uint64_t word = load_word(segment + done);
      // Counters change in place. They check themselves, and so does any other word that happens to look like one.
      state = mix(state, word == checked_word(word, offset_ + done) ? 0 : word);
    }
    state_ = state;
    done_ = done;
    const uint64_t last_bytes = load_word(segment + done) << 8 * (done + kWord - used);
    return mix(state + used, last_bytes) >> 32 << 32 | used;
  }

 private:
  static constexpr uint64_t kWord = sizeof(uint64_t);
  static uint64_t mix(uint64_t state, uint64_t word) { return (std::rotl(state, 29) ^ word) * kGoldenRatio; }

  uint64_t offset_ = 0;
  uint64_t state_ = 0;
  uint64_t done_ = sizeof(SegmentHeader::commit);
};

}  // namespace mpirr::format
