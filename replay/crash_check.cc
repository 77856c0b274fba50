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

bool is_programs(const StackFrame& frame) { return owner_of(frame) == recording::FrameOwner::kProgram; }

// A replay may load a copy from elsewhere. In a rebuilt library, of which the user is warned, nothing can be told.
bool is_same_instruction(const StackFrame& one, const StackFrame& other) {
  if (one.module.build_id == other.module.build_id) return one.address == other.address;
  return file_name(one.module.path) == file_name(other.module.path);
}

// How often a stack that was too deep to be saved whole holds this frame of the program's.
ptrdiff_t rounds_through(const SavedStack& stack, const StackFrame& frame) {
  if (stack.frames.size() < format::kMostSavedFrames || !is_programs(frame)) return 0;
  return std::ranges::count_if(stack.frames, [&](const auto& other) { return is_same_instruction(frame, other); });
}

}  // namespace

// The program's innermost. Those of runtimes differ by CPU and transport. What lies beyond the next of them may be any
// thread of a team, or whatever a signal interrupted.
std::span<const StackFrame> telling_frames(const SavedStack& crash) {
  const auto first = std::ranges::find_if(crash.frames, is_programs);
  return {first, std::find_if_not(first, crash.frames.end(), is_programs)};
}

// Which access of a stray loop is the first to fault depends on the addresses.
bool is_same_place(const StackFrame& recorded, const StackFrame& replayed, const recording::RecordedRank& rank,
                   symbols::SourceResolver& sources) {
  if (is_same_instruction(recorded, replayed)) return true;
  const symbols::SourceLocation& one = sources.instruction(rank, recorded.module, recorded.address);
  const symbols::SourceLocation& other = sources.instruction(rank, replayed.module, replayed.address);
  return !one.function.empty() && one.function == other.function && (one.line == 0 || one.is_same_line(other));
}

const StackFrame* runaway_frame(const SavedStack& crash) {
  const auto most =
      std::ranges::max_element(crash.frames, {}, [&](const auto& one) { return rounds_through(crash, one); });
  return most != crash.frames.end() && rounds_through(crash, *most) > 1 ? &*most : nullptr;
}

std::optional<std::string> compare_crashes(const SavedStack& recorded, const SavedStack& replayed,
                                           const recording::RecordedRank& rank, symbols::SourceResolver& sources) {
  if (const StackFrame* cycle = runaway_frame(recorded); cycle != nullptr && rounds_through(replayed, *cycle) > 1)
    return std::nullopt;
  const std::span<const StackFrame> expected = telling_frames(recorded), found = telling_frames(replayed);
  const auto name = [&](const StackFrame& frame) {
    return sources.instruction(rank, frame.module, frame.address).describe_with_function();
  };
  for (size_t depth = 0; depth < std::min(expected.size(), found.size()); ++depth) {
    if (is_same_place(expected[depth], found[depth], rank, sources)) continue;
    const auto name_crash = [&](const SavedStack& stack, std::span<const StackFrame> frames) {
      return fmt::format("{} in {}{}", signal_name(stack.signal), name(frames[0]),
                         depth > 0 ? " called from " + name(frames[depth]) : "");
    };
    return fmt::format("expected {}, found {}", name_crash(recorded, expected), name_crash(replayed, found));
  }
  return std::nullopt;
}

}  // namespace mpirr::replay
