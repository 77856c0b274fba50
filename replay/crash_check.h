// Whether a replay crashed where the rank did.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "recording/stacks.h"
#include "symbols/source_lines.h"

namespace mpirr::replay {

// The frames by which a crash is known, innermost first.
std::span<const recording::StackFrame> telling_frames(const recording::SavedStack& crash);

// Whether a replay's frame is as good as the recorded one.
bool is_same_place(const recording::StackFrame& recorded, const recording::StackFrame& replayed,
                   const recording::RecordedRank& rank, symbols::SourceResolver& sources);

// A runaway recursion, which overflows the stack anywhere in its cycle. Returns a frame of that cycle, or null.
const recording::StackFrame* runaway_frame(const recording::SavedStack& crash);

// "expected SIGSEGV in assemble at app.c:5, found SIGSEGV in solve at app.c:6", unless the places are the same.
std::optional<std::string> compare_crashes(const recording::SavedStack& recorded, const recording::SavedStack& replayed,
                                           const recording::RecordedRank& rank, symbols::SourceResolver& sources);

}  // namespace mpirr::replay
