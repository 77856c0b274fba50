// Finding the files that a recorded rank read, for a replayed rank and for those who check before it starts.
// `job_scratch` is that of a rerun, whose ranks share the work, or empty.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "format/journal_contents.h"

namespace mpirr::journal {

// Whether the file at `path` is what `file` describes. False if it cannot be read.
bool is_recorded_file(const std::string& path, const format::StoredFile& file, const std::string& job_scratch);

// The recording's copy, or else the file where it was.
std::optional<std::string> find_recorded_file(const format::StoredFile& file, const std::string& rank_directory,
                                              const std::string& job_scratch);

// The cause and the remedy, if it is not found.
std::string describe_lost_file(const format::StoredFile& file, const std::string& rank_directory);

// For a file of mpirr's own that ranks share. The same `kind` and `name` give the same path, which is short.
std::string shared_work_path(const std::string& job_scratch, std::string_view kind, std::string_view name);

// Of the ranks that find no file at `path`, one has `write` fill it, and the others wait. It appears whole, and never
// replaces another. `work` is the number of bytes to read for it. Throws mpirr::Error.
void make_once(const std::string& job_scratch, const std::string& path, uint64_t work,
               const std::function<void(int)>& write);

}  // namespace mpirr::journal
