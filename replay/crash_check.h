// Whether a replay crashed where the rank did.
#pragma once

#include <optional>
#include <string>

#include "recording/stacks.h"
#include "symbols/source_lines.h"

namespace mpirr::replay {

// "expected SIGSEGV in assemble at app.c:5, found SIGSEGV in solve at app.c:6", unless the places are the same.
std::optional<std::string> compare_crashes(const recording::SavedStack& recorded, const recording::SavedStack& replayed,
                                           const recording::RecordedRank& rank, symbols::SourceResolver& sources);

}  // namespace mpirr::replay
