// The small pieces from which journal records are made: variable-length integers (LEB128), length-prefixed strings,
// and the self-checking words of a repeat.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "format/journal_format.h"

namespace mpirr::format {

inline constexpr size_t kMaxVarintSize = 10;

template <typename T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

inline Bytes text_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }
inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

inline std::string to_hexadecimal(Bytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const std::byte byte : bytes) {
    text += kDigits[std::to_integer<size_t>(byte) >> 4];
    text += kDigits[std::to_integer<size_t>(byte) & 15];
  }
  return text;
}

// Returns the position after the value.
inline std::byte* store_varint(std::byte* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<std::byte>(value | 0x80);
  *out++ = static_cast<std::byte>(value);
  return out;
}

class FieldEncoder {
 public:
  FieldEncoder& number(uint64_t value) {
    std::array<std::byte, kMaxVarintSize> digits{};
    bytes_ += as_text({digits.data(), store_varint(digits.data(), value)});
    return *this;
  }

  FieldEncoder& text(std::string_view value) {
    number(value.size());
    bytes_ += value;
    return *this;
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// Throws mpirr::Error rather than read past its bytes.
class FieldDecoder {
 public:
  explicit FieldDecoder(Bytes bytes) : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  uint64_t number(uint64_t most = UINT64_MAX) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && next_ != end_; shift += 7) {
      const auto byte = static_cast<uint64_t>(*next_++);
      value |= (byte & 0x7f) << shift;
      if (byte >= 0x80) continue;
      if (value > most) throw Error("a number is beyond its limit of {}", most);
      return value;
    }
    throw Error("a number is cut short");
  }

  Bytes bytes(uint64_t size) {
    if (size > left()) throw Error("a field of {} bytes is cut short", size);
    next_ += size;
    return {next_ - size, size};
  }

  template <typename T>
  T fixed() {
    T value;
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view text() { return as_text(bytes(number())); }

  [[nodiscard]] size_t left() const { return static_cast<size_t>(end_ - next_); }

 private:
  const std::byte* next_;
  const std::byte* end_;
};

// A repeat is updated in place, and the rank may die between any two stores. So each of its counters is one 64-bit
// word that carries its own check: 48 bits of value, under 16 bits of a hash of the value and the word's offset.
inline constexpr uint64_t kCheckedWordMask = (uint64_t{1} << 48) - 1;
inline constexpr size_t kRepeatCountersSize = 3 * sizeof(uint64_t);
inline constexpr int kRepeatPeriodShift = 40;

constexpr uint64_t checked_word(uint64_t value, uint64_t offset) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  value &= kCheckedWordMask;
  return value | (((value + (offset << 20) + 1) * kGoldenRatio) & ~kCheckedWordMask);
}

}  // namespace mpirr::format
