// The small pieces from which journal records are made: variable-length integers (LEB128), length-prefixed strings,
// and the self-checking words of a repeat.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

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

// Small magnitudes of either sign become small numbers.
constexpr uint64_t zigzag(int64_t value) {
  return static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
}
constexpr int64_t unzigzag(uint64_t value) {
  return static_cast<int64_t>(value >> 1) ^ -static_cast<int64_t>(value & 1);
}

inline uint64_t load_word(const void* from) {
  uint64_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return word;
}

// GCC 12 makes a loop over bytes of std::ranges::copy.
inline std::byte* store_bytes(std::byte* out, Bytes bytes) { return std::copy(bytes.begin(), bytes.end(), out); }

// Stores one word after all earlier stores and before all later ones, as seen by whoever reads after a kill.
inline void publish(uint64_t& word, uint64_t value) {
  std::atomic_ref(word).store(value, std::memory_order_release);
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// Allocates nothing for an ordinary call or input.
class FieldEncoder {
 public:
  FieldEncoder() {
    begin_ = next_ = inline_.data();
    end_ = begin_ + inline_.size();
  }
  FieldEncoder(const FieldEncoder&) = delete;
  FieldEncoder& operator=(const FieldEncoder&) = delete;

  FieldEncoder& number(uint64_t value) { return move_to(store_varint(room(kMaxVarintSize), value)); }
  template <typename... Integers>
  FieldEncoder& integers(Integers... values) {
    std::byte* out = room(sizeof...(values) * kMaxVarintSize);
    ((out = store_varint(out, zigzag(values))), ...);
    return move_to(out);
  }
  FieldEncoder& raw(Bytes bytes) { return move_to(store_bytes(room(bytes.size()), bytes)); }
  FieldEncoder& text(std::string_view value) { return number(value.size()).raw(text_bytes(value)); }

  [[nodiscard]] Bytes bytes() const { return {begin_, next_}; }
  [[nodiscard]] std::string string() const { return std::string(as_text(bytes())); }
  void truncate(size_t size) { next_ = begin_ + size; }

 protected:
  std::byte* room(size_t size) {
    if (static_cast<size_t>(end_ - next_) < size) grow(size);
    return next_;
  }
  FieldEncoder& move_to(std::byte* next) {
    next_ = next;
    return *this;
  }

 private:
  [[gnu::noinline]] void grow(size_t size) {
    std::vector<std::byte> larger(2 * (bytes().size() + size));
    next_ = store_bytes(larger.data(), bytes());
    spilled_ = std::move(larger);
    begin_ = spilled_.data();
    end_ = begin_ + spilled_.size();
  }

  std::array<std::byte, 512> inline_;
  std::vector<std::byte> spilled_;
  std::byte* begin_;
  std::byte* next_;
  std::byte* end_;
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

  int64_t integer() { return unzigzag(number()); }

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
inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

constexpr uint64_t checked_word(uint64_t value, uint64_t offset) {
  value &= kCheckedWordMask;
  return value | (((value + (offset << 20) + 1) * kGoldenRatio) & ~kCheckedWordMask);
}

// `counters` is aligned, and at `offset` in the file. The count goes last, as it is what a replay goes by.
inline void store_repeat(std::byte* counters, uint64_t offset, const Repeat& repeat) {
  auto* const words = reinterpret_cast<uint64_t*>(counters);
  publish(words[0], checked_word(repeat.last_call, offset));
  publish(words[1], checked_word(repeat.last_ns / 1000, offset + 8));
  publish(words[2], checked_word(repeat.count, offset + 16));
}

inline Repeat decode_repeat(FieldDecoder& in, uint64_t offset) {
  const auto next_word = [&] {
    const auto word = in.fixed<uint64_t>();
    std::atomic_signal_fence(std::memory_order_seq_cst);  // The rank may be counting: it must not be loaded again.
    if (word != checked_word(word, offset)) throw Error("a repeat count does not match its checksum");
    offset += sizeof word;
    return word & kCheckedWordMask;
  };
  const uint64_t last_call = next_word();
  const uint64_t last_us = next_word();
  return {next_word(), last_call, last_us * 1000};
}

}  // namespace mpirr::format
