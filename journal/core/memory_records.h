// What the MPI modules journal of memory, apart from the records of calls. Nothing here throws or changes errno.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "journal/core/export.h"

namespace mpirr::journal {

// Puts the bytes, which must not change meanwhile, into the job's store, where equal ones of other ranks take no more
// room. Returns their id, or 0 if they were not stored. The caller is outside the program.
MPIRR_API uint64_t keep_memory(std::span<const std::byte> contents);
// In a replay, reads them. Empty if they are missing or damaged.
MPIRR_API std::string kept_memory(uint64_t id);

// The address that a function without records gave the program. It is an input, so a replay may ask more or less often.
MPIRR_API void record_address(std::string_view function, size_t size, void* address);
MPIRR_API void* recorded_address(std::string_view function, size_t size);  // Null if there is none here.

// In a replay: the rank may spin on memory that peers wrote to, which would go on for ever.
MPIRR_API void beware_of_spinning();

// While recording: whether that rank of the job is recorded too. It must have started.
MPIRR_API bool is_recorded_rank(int rank);
// While recording: what all ranks of this job get, and those of no other.
MPIRR_API std::string job_key();

}  // namespace mpirr::journal
