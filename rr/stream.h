// The files of an rr trace. Each is a series of Brotli blocks, which together hold a series of packed Cap'n Proto
// messages, of the kinds in trace.capnp.
#pragma once

#include <capnp/message.h>
#include <trace.capnp.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>

#include "base/files.h"

namespace mpirr::rr {

inline std::string_view text_of(capnp::Data::Reader bytes) { return {bytes.asChars().begin(), bytes.size()}; }

// The C value at the start of `bytes`, or zero if they are too few.
template <typename Value>
Value value_in(std::string_view bytes) {
  Value value{};
  if (sizeof value <= bytes.size()) memcpy(&value, bytes.data(), sizeof value);
  return value;
}

// Calls `visit` for each message, with the place at which it starts among the uncompressed bytes.
void for_each_message(const fs::path& file, const std::function<void(capnp::MessageReader&, uint64_t position)>& visit);

template <typename Record>
void for_each_record(const fs::path& file, auto visit) {
  for_each_message(file,
                   [&](auto& message, uint64_t position) { visit(message.template getRoot<Record>(), position); });
}

// How many uncompressed bytes the file holds, without a last block that is there only in part.
uint64_t size_of_whole_blocks(const fs::path& file);

// Drops all from `position` on.
void cut_records(const fs::path& file, uint64_t position);

void append_packed(const fs::path& file, std::string_view packed);

// What a file that holds these packed messages consists of.
std::string compress_blocks(std::string_view bytes);

// For one packed message that is not compressed. `name` is for error messages.
void visit_packed(std::string_view packed, const fs::path& name,
                  const std::function<void(capnp::MessageReader&)>& visit);

std::string pack(capnp::MessageBuilder& message);

// A packed copy of the record, with all the fields that trace.capnp leaves out.
template <typename Reader>
std::string edit_packed(Reader record, auto edit) {
  capnp::MallocMessageBuilder message;
  message.setRoot(record);
  edit(message.getRoot<typename Reader::Reads>());
  return pack(message);
}

}  // namespace mpirr::rr
