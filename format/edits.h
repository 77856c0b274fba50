// How a head is told from the one before it of its shape.
//
// A short head has the length of its predecessor. The shape has a mask, with a bit for each byte that has varied so
// far, and a record holds those bytes alone.
//
// Any other head, and the first of a shape, is a list of splices from left to right. Each is the number of bytes to
// keep plus one, the number to remove, and a text to put in their place. 0 ends the list.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "format/journal_encoding.h"

namespace mpirr::format {

inline constexpr size_t kLongestShortHead = 128;

constexpr bool is_short_head(size_t size) { return size >= sizeof(uint64_t) && size <= kLongestShortHead; }

// A writer's view of a mask, by words. `first` is the shape's first head, and each head is as long.
class VaryingBytes {
 public:
  void clear() {
    fixed_.fill(0xff);
    runs_.clear();
  }

  [[nodiscard]] bool cover(std::string_view first, Bytes head) const {
    const auto departures = [&](size_t at) {
      return (load_word(&first[at]) ^ load_word(&head[at])) & load_word(&fixed_[at]);
    };
    const size_t last = head.size() - sizeof(uint64_t);
    uint64_t all = departures(last);
    for (size_t at = 0; at < last; at += sizeof all) all |= departures(at);
    return all == 0;
  }

  // Makes the mask cover the head, and stores it. This and the next return the position after what they stored.
  std::byte* widen(std::byte* out, std::string_view first, Bytes head);

  // May spoil 7 bytes after that.
  std::byte* store(std::byte* out, Bytes head) const {
    for (const Run run : runs_) {
      store_bytes(out, bytes_of(load_word(&head[run.word]) >> run.shift));
      out += run.size;
    }
    return out;
  }

 private:
  // Neighbours that lie within one word of the head.
  struct Run {
    uint8_t word;
    uint8_t shift;
    uint8_t size;
  };

  std::array<uint8_t, kLongestShortHead> fixed_{};  // 0 for a byte that varies, else 0xff.
  std::vector<Run> runs_;
};

// A list of requests that has lost or gained a few takes a few bytes.
std::string describe_splices(std::string_view old, std::string_view head);

// These throw mpirr::Error on bytes that do not fit the head.
std::vector<uint8_t> decode_mask(FieldDecoder& in, size_t head_size);  // The places of its bits.
void apply_splices(FieldDecoder& in, std::string& head);

}  // namespace mpirr::format
