// The files of an rr trace. Each is a series of Brotli blocks, which together hold a series of packed Cap'n Proto
// messages. Cap'n Proto never moves a field, so the few that mpirr needs are read by position, without rr's schema.
#pragma once

#include <capnp/any.h>

#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>

#include "base/files.h"

namespace mpirr::rr {

using Record = capnp::AnyStruct::Reader;
using RecordEditor = std::function<void(capnp::AnyStruct::Builder)>;

// The field at that byte offset. One that an older rr did not write is zero.
template <typename Value>
Value field(std::string_view bytes, size_t offset) {
  Value value{};
  if (offset + sizeof value <= bytes.size()) memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

template <typename Value>
Value field(Record record, size_t offset) {
  const auto bytes = record.getDataSection().asChars();
  return field<Value>({bytes.begin(), bytes.size()}, offset);
}

// What the pointer with that index leads to.
capnp::AnyPointer::Reader pointer_field(Record record, unsigned index);
std::string_view bytes_field(Record record, unsigned index);

// Calls `visit` for each message, with the place at which it starts among the uncompressed bytes.
void for_each_record(const fs::path& file, const std::function<void(Record, uint64_t position)>& visit);

// How many uncompressed bytes the file holds, without a last block that is there only in part.
uint64_t size_of_whole_blocks(const fs::path& file);

void edit_records(const fs::path& file, const RecordEditor& edit);

// Drops all from `position` on.
void cut_records(const fs::path& file, uint64_t position);

void append_packed(const fs::path& file, std::string_view packed);

// For one packed message that is not compressed. `name` is for error messages.
void visit_packed(std::string_view packed, const fs::path& name, const std::function<void(Record)>& visit);
std::string edit_packed(Record record, const RecordEditor& edit);

}  // namespace mpirr::rr
