#include "symbols/source_lines.h"

#include <sys/stat.h>

#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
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

const SourceLocation& SourceResolver::instruction(const recording::RecordedRank& rank, const format::Module& module,
                                                  uint64_t address) {
  std::unique_ptr<Known>& known = modules_[{module.path, module.build_id}];
  if (!known) known = std::make_unique<Known>();
  if (!known->info && known->searched_for != rank.start.rank && !module.path.empty()) {
    known->open(rank, module);
    if (known->info) {
      for (auto& entry : known->locations) known->info->fill_in(entry.second);
    }
  }
  const auto [entry, is_new] = known->locations.try_emplace(address);
  if (is_new) {
    entry->second = {.module = module.path, .address = address};
    if (known->info) known->info->fill_in(entry->second);
  }
  return entry->second;
}

std::string SourceResolver::problem(const format::Module& module) const {
  const auto known = modules_.find({module.path, module.build_id});
  if (known == modules_.end() || known->second->problem.empty()) return "";
  return fmt::format("{} {}", printable(module.path), known->second->problem);
}

}  // namespace mpirr::symbols
