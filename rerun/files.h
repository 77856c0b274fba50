// The files of a rerun, from outside its ranks. The ranks' own part is journal/inputs/scratch_view.h.
#pragma once

#include "base/files.h"
#include "format/journal_reader.h"
#include "journal/settings.h"
#include "recording/recording.h"

namespace mpirr::rerun {

// For each rank, before it starts. `settings.job_scratch` exists, and has no symbolic link in its path. Completes the
// settings, and throws if an input has changed of which the recording has no copy. A job reads such a file at most once
// for this, however many ranks need it, and those wait meanwhile.
void prepare_files(const recording::Recording& recording, const recording::RecordedRank& rank,
                   const format::JournalReader& journal, journal::Settings& settings);

// For --keep-files: once in a job, when all ranks have ended. `working_directory` is the recorded one of rank 0.
void keep_files(const fs::path& job_scratch, const fs::path& working_directory, const fs::path& destination);

}  // namespace mpirr::rerun
