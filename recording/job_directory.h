// Making a place for a job's ranks without their talking to each other. The first rank to arrive writes a claim; the
// others read it, and so tell their own job's directory from one that holds another job.
#pragma once

#include <string>

#include "base/files.h"
#include "recording/manifest.h"

namespace mpirr::recording {

// The same name in every rank of a job, and another for each job.
fs::path default_job_directory(const std::string& job_id);

// Creates the directory if need be, and refuses one that holds another job. Returns the engine of the rank that
// arrived first, which tells the others whether the job is isolated. Ranks may differ in their engines, but
// not in `chaos`, which is that option or empty.
Engine claim_job_directory(const fs::path& directory, const std::string& job_id, Engine engine,
                           std::string_view chaos = {});

// Refuses a rank that is there already. The result is absolute.
fs::path create_rank_directory(const fs::path& job_directory, int rank);

}  // namespace mpirr::recording
