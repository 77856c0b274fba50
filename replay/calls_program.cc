#include "replay/calls_program.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/installation.h"
#include "base/text.h"
#include "format/file_store.h"
#include "symbols/debug_info.h"

namespace mpirr::replay {
namespace {

fs::path packed_copy(const recording::RecordedRank& rank, const fs::path& original) {
  return rank.directory / symbols::kModuleRootName / original.lexically_normal().relative_path();
}

// These work only with the loader that they came with, which is this machine's.
bool belongs_to_glibc(const std::string& name) {
  constexpr std::array kPrefixes = {"ld-linux", "libc.so",    "libm.so",      "libmvec.so", "libdl.so",     "librt.so",
                                    "libnss_",  "libutil.so", "libresolv.so", "libanl.so",  "libpthread.so"};
  return starts_with_any(name, kPrefixes);
}

}  // namespace

fs::path find_recorded_executable(const recording::RecordedRank& rank, const format::JournalReader& journal) {
  const std::vector<format::StoredFile> files = journal.stored_files();
  const auto executable = std::ranges::find(files, format::kExecutableFileId, &format::StoredFile::id);
  if (executable == files.end() || executable->hash.empty()) {
    const auto incomplete = journal.incomplete();
    throw Error("the journal of rank {} has no checksum of the program{}; name the program with --exe", rank.start.rank,
                incomplete ? ", because " + printable(incomplete->reason) : "");
  }
  for (const fs::path& candidate : {fs::path(executable->path), packed_copy(rank, executable->path)}) {
    if (format::file_matches(candidate, executable->size, executable->hash)) return candidate;
  }
  throw Error("{} {} since rank {} was recorded; restore it, or name the program to run with --exe",
              printable(executable->path),
              fs::exists(quiet_status(executable->path)) ? "has changed" : "has been removed", rank.start.rank);
}

LibraryChoice choose_libraries(const recording::RecordedRank& rank, const std::vector<format::Module>& modules) {
  LibraryChoice choice;
  for (size_t i = 1; i < modules.size(); ++i) {  // The first is the executable.
    const format::Module& module = modules[i];
    const std::string name = fs::path(module.path).filename();
    if (is_recorders_library(name) || belongs_to_glibc(name)) continue;
    if (symbols::DebugInfo::is_build(module.path, module.build_id)) continue;
    if (const fs::path copy = packed_copy(rank, module.path); symbols::DebugInfo::is_build(copy, module.build_id)) {
      choice.substitutes.insert(choice.substitutes.end(), {module.path, copy});
    } else if (fs::exists(quiet_status(module.path))) {
      choice.changed.push_back(module.path);
    }
  }
  return choice;
}

void link_substitutes(const std::vector<std::string>& substitutes, const fs::path& directory) {
  fs::create_directory(directory);
  for (size_t i = 0; i + 1 < substitutes.size(); i += 2) {
    std::error_code same_name_twice;
    fs::create_symlink(substitutes[i + 1], directory / fs::path(substitutes[i]).filename(), same_name_twice);
  }
}

}  // namespace mpirr::replay
