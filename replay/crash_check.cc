#include "replay/crash_check.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "format/stacks_format.h"

namespace mpirr::replay {
namespace {

using recording::SavedStack;
using recording::StackFrame;
using symbols::SourceLocation;

// The program's innermost frames. Those of runtimes differ by CPU and transport. What lies beyond the next of them may
// be any thread of a team, or whatever a signal interrupted.
std::span<const StackFrame> own_frames(const SavedStack& stack) {
  const auto is_own = [](const StackFrame& frame) { return owner_of(frame) == recording::FrameOwner::kProgram; };
  const auto first = std::ranges::find_if(stack.frames, is_own);
  return {first, std::find_if_not(first, stack.frames.end(), is_own)};
}

// A replay may load a copy from elsewhere. In a rebuilt library, of which the user is warned, nothing can be told.
bool is_same_instruction(const StackFrame& one, const StackFrame& other) {
  if (one.module.build_id == other.module.build_id) return one.address == other.address;
  return fs::path(one.module.path).filename() == fs::path(other.module.path).filename();
}

// Which access of a stray loop is the first to fault depends on the addresses.
bool is_same_line(const SourceLocation& one, const SourceLocation& other) {
  return !one.function.empty() && one.function == other.function && one.file == other.file && one.line == other.line;
}

std::string name_place(const SourceLocation& place) {
  if (place.function.empty() || place.file.empty()) return place.describe();
  return fmt::format("{} at {}", printable(place.function), place.describe());
}

}  // namespace

std::optional<std::string> compare_crashes(const SavedStack& recorded, const SavedStack& replayed,
                                           const recording::RecordedRank& rank, symbols::SourceResolver& sources) {
  const std::span<const StackFrame> expected = own_frames(recorded);
  const std::span<const StackFrame> found = own_frames(replayed);
  if (expected.empty() || found.empty()) return std::nullopt;
  // A runaway recursion overflows the stack anywhere in its cycle.
  const bool are_deep = std::min(recorded.frames.size(), replayed.frames.size()) >= format::kMostSavedFrames;
  const auto recurs = [&](const StackFrame& frame) {
    const auto is_it = [&](const StackFrame& other) { return is_same_instruction(frame, other); };
    return std::ranges::count_if(recorded.frames, is_it) > 1 && std::ranges::count_if(replayed.frames, is_it) > 1;
  };
  const auto is_programs = [](const StackFrame& frame) { return owner_of(frame) == recording::FrameOwner::kProgram; };
  if (are_deep &&
      std::ranges::any_of(recorded.frames, [&](const auto& one) { return is_programs(one) && recurs(one); }))
    return std::nullopt;

  const auto locate = [&](const StackFrame& frame) -> const SourceLocation& {
    return sources.instruction(rank, frame.module, frame.address);
  };
  for (size_t depth = 0; depth < std::min(expected.size(), found.size()); ++depth) {
    if (is_same_instruction(expected[depth], found[depth]) ||
        is_same_line(locate(expected[depth]), locate(found[depth])))
      continue;
    const auto name_crash = [&](const SavedStack& stack, std::span<const StackFrame> frames) {
      return fmt::format("{} in {}{}", signal_name(stack.signal), name_place(locate(frames[0])),
                         depth > 0 ? " called from " + name_place(locate(frames[depth])) : "");
    };
    return fmt::format("expected {}, found {}", name_crash(recorded, expected), name_crash(replayed, found));
  }
  return std::nullopt;
}

}  // namespace mpirr::replay
