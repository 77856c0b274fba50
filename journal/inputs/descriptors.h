// What the library knows of the program's file descriptors. Their numbers differ in a replay, since the MPI library
// opens fewer, so the journal knows each by a tag: a hash of the path that it was opened by.
#pragma once

#include <cstdint>
#include <cstdio>
#include <string_view>

#include "format/journal_outputs.h"

namespace mpirr::journal {

// Where a replay gets what is read from a descriptor.
enum class Reads : uint8_t {
  kLive,
  kStored,      // From the file store, until the file changes while it is open.
  kLost,        // The same, but the contents are gone. That is no loss to a program that only overwrites them.
  kJournalled,  // For what cannot be stored when it is opened, such as a pipe.
};

void track_descriptor(int descriptor, std::string_view path, Reads reads, format::OutputId output = format::kNoOutput);

struct TrackedFile {
  Reads reads = Reads::kLive;
  bool writes = false;
  bool is_recorded = false;  // Its opening has just been recorded, rather than served.
  bool is_private = false;   // See StandIn.
  bool is_regular = false;   // And not one of the kernel's.
};
// The same for a regular file, whose descriptors see each other's writes. `whole_path` is absolute.
void track_file(int descriptor, std::string_view path, std::string_view whole_path, const TrackedFile& file);
void forget_descriptor(int descriptor);

// Before the file is changed: moves a descriptor from a private copy to the double that peers see.
void leave_private_copy(int descriptor);

bool is_open_for_writing(std::string_view whole_path);
bool is_writable(int descriptor);
bool is_regular_file(int descriptor);

// Whether the descriptor is, or has just become, kJournalled.
bool follows_changes(int descriptor);
// The same, for one that is about to be read. Stops a replay at one that is kLost.
bool reads_through_journal(int descriptor);

// 0 for a descriptor that the program was not seen to open.
uint32_t descriptor_tag(int descriptor);

// What it writes to, if that is compared in a replay.
format::OutputId output_of(int descriptor);
// A hash of its file's absolute path, or 0.
uint32_t file_tag(int descriptor);

// -1 for a stream in memory.
int descriptor_of(FILE* stream);

// Makes streams of this one's kind read through the journal, when their descriptors do, and show their writes.
void watch_stream(FILE* stream);

}  // namespace mpirr::journal
