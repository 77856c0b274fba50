// Changing what a copy of a journal says of its process, without moving any record.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "format/journal_reader.h"

namespace mpirr::format {

// Bytes that replace as many at `offset`.
struct Patch {
  uint64_t offset = 0;
  std::string bytes;
};

// `edit` may only leave things out.
std::vector<Patch> patch_process(const JournalReader& journal, const std::function<void(ProcessImage&)>& edit);

}  // namespace mpirr::format
