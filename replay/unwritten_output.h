// What a rank wrote and its replay did not. The library in the rank cannot tell, as it does not outlive the last write.
#pragma once

#include <vector>

#include "format/journal_reader.h"
#include "journal/reports.h"
#include "journal/settings.h"

namespace mpirr::replay {

// One difference at most for standard error, and one for files. `had_own_end`: the replay ran to the exit or crash that
// the rank did. Otherwise the rank may have written more after its last call.
std::vector<journal::Report> find_unwritten_output(const format::JournalReader& journal,
                                                   const journal::ReplayProgress& progress,
                                                   const journal::Settings& settings, bool had_own_end);

}  // namespace mpirr::replay
