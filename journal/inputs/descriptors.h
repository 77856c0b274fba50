// What the library knows of the program's file descriptors. Their numbers differ in a replay, since the MPI library
// opens fewer, so the journal knows each by a tag: a hash of the path that it was opened by.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string_view>

namespace mpirr::journal {

// Where a replay gets what is read from a descriptor.
enum class Reads : uint8_t {
  kLive,
  kStored,      // From the file store, until the file changes while it is open.
  kJournalled,  // For what cannot be stored when it is opened, such as a pipe.
};

void track_descriptor(int descriptor, std::string_view path, Reads reads);
void forget_descriptor(int descriptor);

// 0 for a descriptor that the program was not seen to open.
uint32_t descriptor_tag(int descriptor);

// Makes streams of this one's kind read through the journal, when their descriptors do.
void watch_stream(FILE* stream);

}  // namespace mpirr::journal
