#include "analysis/stack_summary.h"

#include <algorithm>

#include "base/error.h"
#include "base/installation.h"
#include "base/text.h"
#include "format/stacks_format.h"

namespace mpirr::analysis {
namespace {

using recording::FrameOwner;

bool is_runtime(const recording::StackFrame& frame) { return owner_of(frame) != FrameOwner::kProgram; }

// The journal passes calls on to libc, but the MPI modules call it only for themselves.
bool runs_recorder(const recording::SavedStack& stack) {
  if (stack.signal == format::kStackAtExit || stack.frames.empty()) return false;
  if (is_own_library(stack.frames.front().module.path)) return true;
  for (const recording::StackFrame& frame : stack.frames) {
    const std::string_view name = file_name(frame.module.path);
    if (starts_with_any(name, std::array{"libmpirr_mpich", "libmpirr_openmpi", "libmpirr_standard"})) return true;
    if (owner_of(frame) != FrameOwner::kSystem && !is_own_library(name)) break;
  }
  return false;
}

}  // namespace

std::string Frame::describe() const {
  const std::string module = printable(file_name(location->module));
  if (in_runtime && !module.empty()) {
    return location->function.empty() ? module : fmt::format("{} in {}", printable(location->function), module);
  }
  return location->describe_with_function();
}

const symbols::SourceLocation* ThreadStack::program_location() const {
  const auto has_own_line = [](const Frame& frame) {
    return !frame.in_runtime && !frame.location->file.empty() && !frame.location->is_in_system_header();
  };
  auto frame = std::ranges::find_if(frames, has_own_line);
  if (frame == frames.end()) frame = std::ranges::find(frames, false, &Frame::in_runtime);
  return frame == frames.end() ? nullptr : frame->location;
}

ThreadStack summarise_stack(const recording::SavedStack& stack, const recording::RecordedRank& rank,
                            symbols::SourceResolver& resolver, std::set<std::string>& problems) {
  ThreadStack summary{stack.signal, stack.time_ns, stack.thread == stack.process, runs_recorder(stack)};
  const auto locate = [&](const recording::StackFrame& frame) {
    return &resolver.instruction(rank, frame.module, frame.address);
  };
  const auto first_own = std::ranges::find_if_not(stack.frames, is_runtime);

  // A thread of the runtime begins in libc, which says nothing of whose it is.
  const bool is_programs = first_own != stack.frames.end();
  const auto entry = std::find_if(std::reverse_iterator(first_own), stack.frames.rend(), [&](const auto& frame) {
    return owner_of(frame) != FrameOwner::kRecorder && (is_programs || owner_of(frame) != FrameOwner::kSystem);
  });
  if (entry != stack.frames.rend()) summary.frames.push_back({locate(*entry), true});

  for (auto frame = first_own; frame != stack.frames.end(); ++frame) {
    if (is_runtime(*frame)) continue;
    const bool is_pythons = frame + 1 == stack.frames.end() || symbols::is_python_library(frame->module.path);
    for (const symbols::SourceLocation* location = locate(*frame); location != nullptr; location = location->caller) {
      if (!stack.script.empty() && (is_pythons || location->line == 0)) break;
      if (location->function != "_start") summary.frames.push_back({location, false});
    }
  }
  for (const format::ScriptFrame& frame : stack.script) {
    summary.frames.push_back({&resolver.script_line(frame), symbols::is_python_library(frame.file)});
  }
  summary.thread = stack.thread;
  summary.mutex_owner = stack.mutex_owner;
  if (is_programs && stack.script.empty()) {
    if (std::string problem = resolver.problem(first_own->module); !problem.empty())
      problems.insert(std::move(problem));
  }
  return summary;
}

}  // namespace mpirr::analysis
