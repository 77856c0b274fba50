// The bytes of a call (docs/format-calls.md). The head of a call's journal record is its CallHead, then its
// CallOutcome, then results that only a replay reads. The note of an unfinished call may stop after the CallHead.
//
// To write calls without MPI, as tests and benchmarks do:
//
//   writer.append_call(thread, stamp, CallEncoder().head(head).outcome(outcome).bytes());
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "format/call_record.h"
#include "format/journal_encoding.h"

namespace mpirr::format {

// Allocates nothing for an ordinary call.
class CallEncoder {
 public:
  CallEncoder() {
    begin_ = next_ = inline_.data();
    end_ = begin_ + inline_.size();
  }
  CallEncoder(const CallEncoder&) = delete;
  CallEncoder& operator=(const CallEncoder&) = delete;

  // How a head starts.
  CallEncoder& name(std::string_view function) {
    text(function);
    return *this;
  }
  CallEncoder& head(const CallHead& head);
  CallEncoder& outcome(const CallOutcome& outcome);

  void number(uint64_t value) { next_ = store_varint(room(kMaxVarintSize), value); }
  template <typename... Integers>
  void integers(Integers... values) {
    std::byte* out = room(sizeof...(values) * kMaxVarintSize);
    ((out = store_varint(out, zigzag(values))), ...);
    next_ = out;
  }
  void raw(Bytes bytes) { next_ = store_bytes(room(bytes.size()), bytes); }
  void text(std::string_view value) {
    number(value.size());
    raw(text_bytes(value));
  }

  [[nodiscard]] Bytes bytes() const { return {begin_, next_}; }
  void truncate(size_t size) { next_ = begin_ + size; }

 private:
  std::byte* room(size_t size) {
    if (static_cast<size_t>(end_ - next_) < size) grow(size);
    return next_;
  }
  void grow(size_t size);
  void rare_outcome(const CallOutcome& outcome);
  void members(const Members& value);

  std::array<std::byte, 512> inline_;
  std::vector<std::byte> spilled_;
  std::byte* begin_;
  std::byte* next_;
  std::byte* end_;
};

// These overwrite their second argument, and throw mpirr::Error on malformed bytes.
void decode(FieldDecoder& fields, CallHead& head);
void decode(FieldDecoder& fields, CallOutcome& outcome);

}  // namespace mpirr::format
