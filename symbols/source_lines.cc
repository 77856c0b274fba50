#include "symbols/source_lines.h"

#include <sys/stat.h>

#include <functional>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "recording/stacks.h"
#include "symbols/debug_info.h"

namespace mpirr::symbols {
namespace {

// Without a build id, the time of the last change is all there is to go by.
bool changed_since(const fs::path& path, int64_t unix_ns) {
  struct stat status {};
  return stat(path.c_str(), &status) != 0 || status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec > unix_ns;
}

// An rr trace keeps the user's own program and libraries, so they outlast a rebuild.
std::unique_ptr<DebugInfo> open_traces_copy(const recording::RecordedRank& rank, const format::Module& module) {
  if (!rank.end || module.build_id.empty()) return nullptr;
  for (const auto& [name, seal] : rank.end->seals) {
    auto info = DebugInfo::open(rank.directory / name, module.build_id);
    if (info && recording::seal_of(rank.directory / name) == seal) return info;
  }
  return nullptr;
}

std::string name_in_package(const format::ScriptFrame& frame) {
  constexpr std::string_view kMark = "-packages/";
  const size_t mark = frame.file.rfind(kMark);
  if (mark == std::string::npos) return frame.function;
  std::string_view rest = std::string_view(frame.file).substr(mark + kMark.size());
  return fmt::format("{}'s {}", take_word(rest, '/'), frame.function);
}

// Those without a line say little, where others have one.
std::vector<const SourceLocation*> telling_callers(const SourceLocation& location, size_t most) {
  std::vector<const SourceLocation*> callers;
  for (const SourceLocation* next = location.caller; next != nullptr; next = next->caller) callers.push_back(next);
  const auto lacks_line = [](const SourceLocation* one) { return one->line == 0 || is_python_library(one->file); };
  if (location.line != 0 || !std::ranges::all_of(callers, lacks_line)) std::erase_if(callers, lacks_line);
  // gfortran puts a function of its own around the main program.
  const auto is_fortran = [](const SourceLocation& one) {
    return fs::path(one.file).extension().native().find_first_of("fF") == 1;
  };
  if (!callers.empty() && callers.back()->function == "main" && is_fortran(*callers.back())) callers.pop_back();
  callers.resize(std::min(callers.size(), most));
  return callers;
}

}  // namespace

struct SourceResolver::Known {
  void open(const recording::RecordedRank& rank, const format::Module& module) {
    searched_for = rank.start.rank;
    const fs::path original = (rank.start.directory / fs::path(module.path)).lexically_normal();
    const fs::path copy = rank.directory / kModuleRootName / original.relative_path();
    info = DebugInfo::open(copy, module.build_id);
    if (!info && problem.empty() && !(module.build_id.empty() && changed_since(original, rank.start.time_ns))) {
      info = DebugInfo::open(original, module.build_id);
    }
    if (!info) info = open_traces_copy(rank, module);

    if (info) {
      problem = info->has_lines() ? "" : "has no debug information; compile it with -g";
    } else if (fs::exists(quiet_status(original))) {
      problem = "has changed since it was recorded; put the recorded build back";
    } else {
      problem = "is missing; put the recorded build there";
    }
  }

  std::unique_ptr<DebugInfo> info;
  std::string problem;
  int searched_for = -1;  // The rank. Another may have a copy that this one lacks.
  std::unordered_map<uint64_t, SourceLocation> locations;
};

std::string SourceLocation::describe() const {
  if (!file.empty()) return fmt::format("{}:{}", printable(fs::path(file).filename().native()), line);
  if (module.empty()) return fmt::format("{:#x}", address);
  const std::string place = fmt::format("{}+{:#x}", fs::path(module).filename().native(), address);
  return printable(function.empty() ? place : fmt::format("{} ({})", function, place));
}

std::string SourceLocation::describe_with_function() const {
  return file.empty() || function.empty() ? describe() : fmt::format("{} at {}", printable(function), describe());
}

std::string SourceLocation::describe_callers(size_t most) const {
  std::vector<std::string> texts;
  for (const SourceLocation* one : telling_callers(*this, most)) texts.push_back(one->describe_with_function());
  return join(texts, ", ");
}

std::string SourceLocation::describe_with_callers() const {
  std::vector<std::string> texts;
  for (const SourceLocation* one : telling_callers(*this, 2)) texts.push_back(one->describe());
  std::string how = callee.empty() ? "" : "through " + printable(callee);
  if (!texts.empty()) how += fmt::format("{}from {}", how.empty() ? "" : ", ", join(texts, ", "));
  return how.empty() ? describe() : fmt::format("{} ({})", describe(), how);
}

std::string short_function_name(std::string_view name) {
  constexpr std::string_view kOperator = "operator";
  std::string brief;
  int depth = 0;
  for (size_t i = 0; i < name.size(); ++i) {
    const std::string_view rest = name.substr(i);
    const char next = name[i];
    if (depth == 0 && rest.starts_with(kOperator) && (brief.empty() || brief.ends_with(':'))) {
      return brief + std::string(rest.substr(0, rest.find('(', kOperator.size() + 1)));
    }
    if (depth == 0 && rest.starts_with("{lambda")) brief += "lambda";
    if (contains("<({[", std::string_view(&next, 1))) {
      ++depth;
    } else if (contains(">)}]", std::string_view(&next, 1))) {
      --depth;
    } else if (depth == 0 && next != ' ') {
      if (next != ':' || !brief.empty()) brief += next;
    } else if (depth == 0 && contains(rest, "(") && !rest.starts_with(" const") && !rest.starts_with(" [")) {
      brief.clear();  // It was the type of the result.
    } else if (depth == 0) {
      i += std::min(rest.find(':'), rest.size()) - 1;
    }
  }
  return brief.empty() ? std::string(name) : brief;
}

bool is_python_library(std::string_view path) {
  return contains(path, "/site-packages/") || contains(path, "/dist-packages/") || contains(path, "/lib/python3") ||
         contains(path, "/lib64/python3") || path.starts_with("<frozen ") || contains(path, "/mpi4py/");
}

bool SourceLocation::is_same_line(const SourceLocation& other) const {
  return line == 0 ? module == other.module && address == other.address : line == other.line && file == other.file;
}

SourceResolver::SourceResolver() = default;
SourceResolver::~SourceResolver() = default;

const SourceLocation& SourceResolver::call_site(const recording::RecordedRank& rank,
                                                const std::vector<format::Module>& modules, format::CallSite site) {
  if (site.module == 0 || site.module > modules.size()) return instruction(rank, {}, site.offset);
  // The return address itself may belong to the next line.
  return instruction(rank, modules[site.module - 1], site.offset - 1);
}

const SourceLocation& SourceResolver::call_path(const recording::RecordedRank& rank,
                                                const std::vector<format::Module>& modules,
                                                const format::CallPath& path) {
  std::vector<const SourceLocation*> frames;
  for (const format::CallSite& site : path.sites) {
    const format::Module module = site.module - 1 < modules.size() ? modules[site.module - 1] : format::Module();
    const bool is_programs = recording::owner_of({module}) == recording::FrameOwner::kProgram;
    if (path.script.empty() ? !is_programs && !frames.empty() : !is_programs || is_python_library(module.path)) {
      // What is outside an installed extension is Python's, so the libraries inside it were its own.
      if (!path.script.empty()) frames.clear();
      continue;
    }
    for (const SourceLocation* frame = &call_site(rank, modules, site); frame != nullptr; frame = frame->caller) {
      if (frame->function != "_start" && (frame->line != 0 || path.script.empty())) frames.push_back(frame);
    }
  }
  // As if they had been inlined.
  if (std::ranges::any_of(frames, [](auto* frame) { return frame->line != 0 && !frame->is_in_system_header(); }))
    std::erase_if(frames, std::mem_fn(&SourceLocation::is_in_system_header));
  auto own = std::ranges::find_if_not(path.script, is_python_library, &format::ScriptFrame::file);
  if (own == path.script.end()) own = path.script.begin();
  const std::string callee = frames.empty() && own != path.script.begin() ? name_in_package(own[-1]) : "";
  for (; own != path.script.end(); ++own) frames.push_back(&script_line(*own));
  if (frames.empty()) return call_site(rank, modules, path.sites[0]);
  const SourceLocation* caller = nullptr;
  for (size_t i = frames.size() - 1; i > 0; --i) caller = &link(*frames[i], caller);
  return link(*frames[0], caller, callee);
}

const SourceLocation& SourceResolver::script_line(const format::ScriptFrame& frame) {
  return script_lines_
      .try_emplace({frame.file, frame.function, frame.line},
                   SourceLocation{.function = frame.function, .file = frame.file, .line = frame.line})
      .first->second;
}

const SourceLocation& SourceResolver::link(const SourceLocation& location, const SourceLocation* caller,
                                           std::string_view callee) {
  if (caller == location.caller && callee.empty()) return location;
  SourceLocation& linked = linked_[{&location, caller, std::string(callee)}] = location;
  linked.caller = caller;
  linked.callee = callee;
  return linked;
}

void SourceResolver::fill_in(const DebugInfo& info, SourceLocation& location) {
  SourceLocation* inner = &location;
  for (SourceLocation& outer : info.fill_in(location)) {
    inner->caller = &inlined_into_.emplace_back(std::move(outer));
    inner = &inlined_into_.back();
  }
}

const SourceLocation& SourceResolver::instruction(const recording::RecordedRank& rank, const format::Module& module,
                                                  uint64_t address) {
  std::unique_ptr<Known>& known = modules_[{module.path, module.build_id}];
  if (!known) known = std::make_unique<Known>();
  if (!known->info && known->searched_for != rank.start.rank && !module.path.empty()) {
    known->open(rank, module);
    if (known->info) {
      for (auto& entry : known->locations) fill_in(*known->info, entry.second);
    }
  }
  const auto [entry, is_new] = known->locations.try_emplace(address);
  if (is_new) {
    entry->second = {.module = module.path, .address = address};
    if (known->info) fill_in(*known->info, entry->second);
  }
  return entry->second;
}

std::string SourceResolver::problem(const format::Module& module) const {
  const auto known = modules_.find({module.path, module.build_id});
  if (known == modules_.end() || known->second->problem.empty()) return "";
  return fmt::format("{} {}", printable(module.path), known->second->problem);
}

}  // namespace mpirr::symbols
