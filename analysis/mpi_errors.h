#pragma once

// Puts into words what the MPI library or Python's interpreter gave as the reason for ending a rank.

#include "analysis/rank_journal.h"
#include "analysis/stack_summary.h"

namespace mpirr::analysis {

// "MPI_ERR_TRUNCATE" for a code of the rank's library, or else "error 1234".
std::string name_error(const RankJournal& journal, int code);

// The name of the error with which the library ended the job, if the rank shows it.
std::string name_fatal_error(const recording::RecordedRank& rank, const RankJournal& journal);

// The line that says most among those which the library has written since then. Safe to print, and maybe empty.
std::string last_words_of_library(const recording::RecordedRank& rank, int64_t since_unix_ns);

struct UncaughtException {
  std::string text;  // "KeyError: 3"
  ThreadStack stack;
};
std::optional<UncaughtException> find_uncaught_exception(const recording::RecordedRank& rank,
                                                         symbols::SourceResolver& resolver);

}  // namespace mpirr::analysis
