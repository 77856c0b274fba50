#include "recording/stacks.h"

#include <algorithm>
#include <array>
#include <csignal>

#include "base/installation.h"
#include "base/text.h"
#include "format/stacks_format.h"

namespace mpirr::recording {
namespace {

constexpr uint64_t kLargestStacksFile = 256 << 20;

// Each is the start of a file name.
constexpr std::array kSystemModules = {"libc.so", "libc-2", "libpthread", "ld-linux", "linux-vdso"};
constexpr std::array kRuntimeModules = {
    "libm.so",   "libm-2",  "libgcc_s", "libstdc++",  "libc++",     "libgfortran", "libgomp",    "libomp",
    "libiomp",   "libasan", "libubsan", "libmpi.",    "libmpi_",    "libmpich",    "libmpifort", "libmpicxx",
    "libopen-",  "mca_",    "libpmix",  "libevent",   "libucp",     "libuct",      "libucs",     "libucm",
    "libfabric", "libpsm",  "libcuda.", "libcudart.", "libnvidia-", "libamdhip",   "libhsa",     "libze_"};

std::string stacks_text(const fs::path& path) { return fs::exists(path) ? read_file(path, kLargestStacksFile) : ""; }

std::optional<SavedStack> parse_stack_heading(std::string_view line) {
  const auto process = parse_integer<int>(take_word(line));
  const auto thread = parse_integer<int>(take_word(line));
  const auto signal = parse_integer<int>(take_word(line));
  const auto time_ns = parse_integer<int64_t>(line);
  if (!process || !thread || !signal || !time_ns) return std::nullopt;
  return SavedStack{*process, *thread, *signal, *time_ns};
}

std::optional<StackFrame> parse_stack_frame(std::string_view line) {
  const auto known = [](std::string_view word) { return std::string(word == format::kStackUnknownWord ? "" : word); };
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

FrameOwner owner_of(const StackFrame& frame) {
  const std::string_view name = file_name(frame.module.path);
  if (is_recorders_library(name)) return FrameOwner::kRecorder;
  if (starts_with_any(name, kSystemModules)) return FrameOwner::kSystem;
  // libfabric's providers are named like libtcp-fi.so.
  const bool is_runtime = name.empty() || name.ends_with("-fi.so") || starts_with_any(name, kRuntimeModules);
  return is_runtime ? FrameOwner::kRuntime : FrameOwner::kProgram;
}

std::vector<SavedStack> read_stacks(const RecordedRank& rank) {
  return read_stacks(rank.checked_file(format::kStacksName));
}

std::vector<Words> read_words(const RecordedRank& rank, std::string_view speaker) {
  const std::string text = stacks_text(rank.checked_file(format::kStacksName));
  std::vector<Words> all;
  for (std::string_view line : split(text, '\n')) {
    if (!line.starts_with(speaker)) continue;
    line.remove_prefix(std::min(line.find(' ', speaker.size() + 1), line.size() - 1) + 1);
    const size_t space = std::min(line.find(' '), line.size());
    all.push_back({parse_integer<int64_t>(line.substr(0, space)).value_or(0),
                   std::string(line.substr(std::min(space + 1, line.size())))});
    std::ranges::replace(all.back().text, '\0', '\n');
  }
  return all;
}

std::vector<OutsideSignal> read_outside_signals(const fs::path& path) {
  const std::string text = stacks_text(path);
  std::vector<OutsideSignal> signals;
  for (std::string_view line : split(text, '\n')) {
    const std::string_view word = take_word(line);
    if (word != format::kSignalArrivalWord && word != format::kSignalReturnWord) continue;
    const auto process = parse_integer<int>(take_word(line));
    const auto signal = parse_integer<int>(take_word(line));
    const auto call = parse_integer<uint64_t>(line);
    if (!process || !signal || !call || *signal <= 0 || *signal >= NSIG) continue;
    if (word == format::kSignalArrivalWord) signals.push_back({*process, *signal, *call});
    const auto arrival = std::find_if(signals.rbegin(), signals.rend(), [&](const OutsideSignal& one) {
      return one.process == *process && one.signal == *signal;
    });
    if (word == format::kSignalReturnWord && arrival != signals.rend()) arrival->has_returned = true;
  }
  return signals;
}

std::vector<SavedStack> read_stacks(const fs::path& path) {
  const std::string text = stacks_text(path);
  std::vector<SavedStack> stacks;
  std::optional<SavedStack> open;
  for (std::string_view line : split(text, '\n')) {
    const std::string_view word = take_word(line);
    if (word == format::kStackBeginWord) {
      open = parse_stack_heading(line);
    } else if (auto frame = word == format::kStackFrameWord ? parse_stack_frame(line) : std::nullopt; open && frame) {
      open->frames.push_back(std::move(*frame));
    } else if (open && word == format::kStackScriptWord) {
      const int number = parse_integer<int>(take_word(line)).value_or(0);
      const std::string function(take_word(line));
      open->script.push_back({std::string(line), function, number});
    } else if (open && word == format::kStackMutexWord) {
      open->mutex_owner = parse_integer<int>(line).value_or(0);
    } else {
      if (open && word == format::kStackEndWord && parse_integer<int>(line) == open->thread)
        stacks.push_back(std::move(*open));
      open.reset();
    }
  }
  return stacks;
}

std::optional<SavedStack> last_crash(const std::vector<SavedStack>& stacks) {
  const SavedStack* crash = nullptr;
  std::for_each(stacks.rbegin(), stacks.rend(), [&](const SavedStack& stack) {
    if (stack.signal != 0 && stack.signal != format::kStackAtExit &&
        (crash == nullptr || continues_crash(*crash, stack)))
      crash = &stack;
  });
  return crash == nullptr ? std::nullopt : std::optional(*crash);
}

}  // namespace mpirr::recording
