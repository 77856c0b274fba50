#include "pack/contents.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "format/file_store.h"
#include "format/journal_reader.h"
#include "format/layout.h"
#include "pack/secrets.h"
#include "recording/shared_memory.h"
#include "recording/stacks.h"
#include "recording/way_to_data.h"
#include "rr/mappings.h"
#include "symbols/debug_info.h"

namespace mpirr::pack {
namespace {

using format::StoredFile;
using recording::Seal;

// Ranks share most of their bytes, and each file is read for its checksum once.
class Checksums {
 public:
  const Seal& seal(const fs::path& path) {
    return known(seals_, path, [&] { return recording::seal_of(path); });
  }

  const std::string& hash(const fs::path& path) {
    return known(hashes_, path, [&] { return format::hash_file(open_for_reading(path).get(), seal(path).size); });
  }

  bool holds(const fs::path& path, const StoredFile& file) {
    std::error_code ignored;
    return fs::file_size(path, ignored) == file.size && access(path.c_str(), R_OK) == 0 && hash(path) == file.hash;
  }

 private:
  template <typename Value, typename Compute>
  static const Value& known(std::map<std::string, Value>& values, const fs::path& path, Compute compute) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) throw system_error("cannot read {}", path.string());
    const std::string version = format::file_version(status);
    const auto found = values.find(version);
    return (found != values.end() ? found : values.emplace(version, compute()).first)->second;
  }

  std::map<std::string, Seal> seals_;
  std::map<std::string, std::string> hashes_;
};

// What the job wrote and read back is of use only to a replay, which a journal without data does not have.
bool is_written_again(const StoredFile& file, const format::JournalReader& journal) {
  return file.need == StoredFile::Need::kFresh && journal.dataless_from() == 1;
}

class RankGatherer {
 public:
  RankGatherer(recording::RecordedRank rank, const fs::path& scratch, Checksums& checksums, Contents& contents)
      : rank_(std::move(rank)),
        name_(fmt::format("{}{}", format::kRankDirectoryPrefix, rank_.start.rank)),
        drafts_(scratch / name_),
        checksums_(checksums),
        contents_(contents) {}

  void gather(const PackRequest& request, recording::SharedMemoryIndex& shared_memory) {
    if (rank_.running) throw Error("rank {} is still being recorded; pack it once it has ended", rank_.start.rank);
    fs::create_directory(drafts_);
    const bool has_trace = rank_.end && rank_.end->trace && rank_.end->trace->problem.empty();
    check_seals(has_trace && request.with_traces);
    if (has_trace) mapped_ = rr::read_mapped_files(rank_.directory / format::kTraceName);

    // Modules go first, so that their other names become links to an executable file.
    if (const auto path = rank_.journal_path()) add_journal(format::JournalReader(*path), request.keep_secrets);
    for (const recording::SavedStack& stack : recording::read_stacks(rank_)) {
      for (const recording::StackFrame& frame : stack.frames) add_module(frame.module);
    }
    if (rank_.end) {
      recording::RankEnd end = *rank_.end;
      // The ranks that it was compared with may stay behind.
      end.shared_memory = shared_memory.find(rank_);
      end.mappings.clear();
      if (has_trace && request.with_traces) {
        add_trace(end);
      } else if (end.trace) {
        leave_out_trace(end);
      }
      recording::write_manifest(drafts_, end);
      add(format::kEndName, drafts_ / format::kEndName);
    }
    add_own_files("");
  }

 private:
  static fs::path stored_name(std::string_view hash) { return fs::path(format::kRankFilesDirectoryName) / hash; }

  void check_seals(bool with_trace) {
    if (!rank_.end) return;
    for (const auto& [name, seal] : rank_.end->seals) {
      const bool is_needed = with_trace || !name.starts_with(fmt::format("{}/", format::kTraceName));
      if (is_needed && checksums_.seal(rank_.directory / name) != seal) rank_.checked_file(name);
    }
  }

  void add(const fs::path& name, const fs::path& source, bool executable = false) {
    if (!added_.insert(name).second) return;
    contents_.members.push_back({name_ / name, source, checksums_.seal(source), executable});
  }

  void add_own_files(const fs::path& directory) {
    std::set<fs::path> names;
    for (const fs::directory_entry& entry : fs::directory_iterator(rank_.directory / directory)) {
      if (entry.is_regular_file()) names.insert(directory / entry.path().filename());
    }
    for (const fs::path& name : names) add(name, rank_.directory / name);
  }

  void add_journal(const format::JournalReader& journal, bool keep_secrets) {
    journal.verify();
    for (const StoredFile& file : journal.stored_files()) {
      if (file.id == format::kExecutableFileId) {
        add_executable(file);
      } else if (!is_written_again(file, journal)) {
        add_input(file);
      }
    }
    for (const format::Module& module : journal.modules()) add_module(module);

    const auto leave_out_secrets = [&](format::ProcessImage& process) {
      std::erase_if(process.environment, [&](const std::string& entry) {
        if (keep_secrets || !looks_secret(entry)) return false;
        contents_.secrets.insert(entry.substr(0, entry.find('=')));
        return true;
      });
    };
    const fs::path name = fs::path(journal.path()).filename();
    added_.insert(name);
    contents_.members.push_back(
        {.name = name_ / name, .source = journal.path(), .patches = journal.patch_process(leave_out_secrets)});
  }

  void add_input(const StoredFile& file) {
    if (file.kept == StoredFile::Kept::kNothing || file.kept == StoredFile::Kept::kSamples) return;
    const fs::path name = stored_name(file.hash);
    if (checksums_.holds(rank_.directory / name, file)) return add(name, rank_.directory / name);
    if (checksums_.holds(file.path, file)) return add(name, file.path);
    if (file.kept == StoredFile::Kept::kContents) {
      throw Error("{}, the recording's copy of {}, is missing, or damaged between offsets 0 and {}; copy it again",
                  (rank_.directory / name).string(), file.path, file.size);
    }
    contents_.missing.insert(file.path);
  }

  fs::path module_name(const fs::path& path) const {
    return symbols::kModuleRootName / ("/" / fs::path(rank_.start.directory) / path).lexically_normal().relative_path();
  }

  void add_executable(const StoredFile& file) {
    const fs::path name = module_name(file.path);
    for (const fs::path& source :
         {rank_.directory / name, fs::path(file.path), rank_.directory / stored_name(file.hash)}) {
      if (checksums_.holds(source, file)) return add(name, source, true);
    }
  }

  void add_module(const format::Module& module) {
    const fs::path name = module_name(module.path);
    if (module.path.empty() || !sought_.insert(name).second) return;
    const fs::path original = "/" / name.lexically_relative(symbols::kModuleRootName);
    std::vector<fs::path> sources = {rank_.directory / name, original};
    // The trace still has a library that has since been rebuilt.
    for (const rr::MappedFile& file : mapped_) {
      if (!module.build_id.empty()) sources.push_back(rank_.directory / format::kTraceName / file.backing);
    }
    const auto source = std::ranges::find_if(
        sources, [&](const fs::path& path) { return symbols::DebugInfo::is_build(path, module.build_id); });
    if (source == sources.end()) {
      // The kernel's own module has no file.
      if (!added_.contains(name) && contains(module.path, "/")) contents_.missing.insert(module.path);
      return;
    }
    add(name, *source, true);
    if (const auto debug_file = symbols::DebugInfo::debug_file_beside(*source, module.build_id)) {
      add(name.parent_path() / *debug_file, source->parent_path() / *debug_file);
    }
  }

  void add_trace(recording::RankEnd& end) {
    contents_.has_traces = true;
    std::map<std::string, std::string> moves;
    std::erase_if(end.trace->outside_files, [&](const auto& outside) {
      const auto& [path, seal] = outside;
      if (!fs::is_regular_file(quiet_status(path)) || checksums_.seal(path) != seal) {
        contents_.missing.insert(path);
        return false;
      }
      const fs::path name = stored_name(checksums_.hash(path));
      add(name, path);
      moves[path] = ".." / name;
      end.seals[name] = seal;
      return true;
    });
    if (!moves.empty()) {
      const fs::path name = fs::path(format::kTraceName) / rr::kMappingsName;
      fs::copy_file(rank_.directory / name, drafts_ / rr::kMappingsName);
      rr::move_backing_files(drafts_, moves);
      add(name, drafts_ / rr::kMappingsName);
      end.seals[name] = checksums_.seal(drafts_ / rr::kMappingsName);
    }
    for (const auto& [name, seal] : end.seals) add(name, rank_.directory / name);
  }

  void leave_out_trace(recording::RankEnd& end) const {
    std::erase_if(end.seals,
                  [&](const auto& seal) { return contains(seal.first, "/") && !added_.contains(seal.first); });
    end.trace->outside_files.clear();
    if (end.trace->problem.empty()) end.trace->problem = "its trace was left out of the pack";
  }

  const recording::RecordedRank rank_;
  const fs::path name_;
  const fs::path drafts_;
  Checksums& checksums_;
  Contents& contents_;
  std::vector<rr::MappedFile> mapped_;
  std::set<fs::path> added_;
  std::set<fs::path> sought_;
};

}  // namespace

Contents gather_contents(const recording::Recording& recording, const PackRequest& request, const fs::path& scratch) {
  Contents contents;
  Checksums checksums;
  recording::SharedMemoryIndex shared_memory;
  for (const int number : request.ranks) {
    recording::RecordedRank rank = recording.rank(number);
    std::string machine = fmt::format("{}: {}, Linux {}", rank.start.host, rank.start.cpu, rank.start.kernel);
    if (rank.end && rank.end->trace) machine += ", rr " + rank.end->trace->rr_version;
    contents.machines[machine].push_back(number);
    if (recording::dataless_from(rank)) contents.dataless.push_back(number);
    RankGatherer(std::move(rank), scratch, checksums, contents).gather(request, shared_memory);
  }
  return contents;
}

}  // namespace mpirr::pack
