#include "recording/stacks.h"

#include <algorithm>

#include "base/text.h"
#include "recording/stacks_format.h"

namespace mpirr::recording {
namespace {

constexpr uint64_t kLargestStacksFile = 256 << 20;

// Removes the first word of `line`, and returns it.
std::string_view take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(line.size(), word.size() + 1));
  return word;
}

std::optional<SavedStack> parse_stack_heading(std::string_view line) {
  const auto process = parse_integer<int>(take_word(line));
  const auto thread = parse_integer<int>(take_word(line));
  const auto signal = parse_integer<int>(take_word(line));
  const auto time_ns = parse_integer<int64_t>(line);
  if (!process || !thread || !signal || !time_ns) return std::nullopt;
  return SavedStack{*process, *thread, *signal, *time_ns};
}

std::optional<StackFrame> parse_stack_frame(std::string_view line) {
  const auto known = [](std::string_view word) { return std::string(word == kStackUnknownWord ? "" : word); };
  const auto address = parse_integer<uint64_t>(take_word(line), 16);
  const std::string_view build_id = take_word(line);
  if (!address || line.empty()) return std::nullopt;
  return StackFrame{{.path = known(line), .build_id = known(build_id)}, *address};
}

// Whether `later` was saved at the same place as `earlier`, or inside its handler.
bool continues_crash(const SavedStack& later, const SavedStack& earlier) {
  const auto is_same = [](const StackFrame& one, const StackFrame& other) {
    return one.address == other.address && one.module.path == other.module.path;
  };
  return later.thread == earlier.thread && !earlier.frames.empty() &&
         std::ranges::any_of(later.frames, [&](const StackFrame& frame) { return is_same(frame, earlier.frames[0]); });
}

}  // namespace

std::vector<SavedStack> read_stacks(const RecordedRank& rank) {
  const fs::path path = rank.checked_file(kStacksName);
  if (!fs::exists(path)) return {};
  const std::string text = read_file(path, kLargestStacksFile);
  std::vector<SavedStack> stacks;
  std::optional<SavedStack> open;
  for (std::string_view line : split(text, '\n')) {
    const std::string_view word = take_word(line);
    if (word == kStackBeginWord) {
      open = parse_stack_heading(line);
    } else if (auto frame = word == kStackFrameWord ? parse_stack_frame(line) : std::nullopt; open && frame) {
      open->frames.push_back(std::move(*frame));
    } else {
      if (open && word == kStackEndWord && parse_integer<int>(line) == open->thread) stacks.push_back(std::move(*open));
      open.reset();
    }
  }
  return stacks;
}

std::optional<SavedStack> last_crash(const std::vector<SavedStack>& stacks) {
  const SavedStack* crash = nullptr;
  std::for_each(stacks.rbegin(), stacks.rend(), [&](const SavedStack& stack) {
    if (stack.signal != 0 && stack.signal != kStackAtExit && (crash == nullptr || continues_crash(*crash, stack)))
      crash = &stack;
  });
  return crash == nullptr ? std::nullopt : std::optional(*crash);
}

}  // namespace mpirr::recording
