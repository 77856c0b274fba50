#include "recording/shared_memory.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/rank_list.h"
#include "format/layout.h"
#include "recording/shared_mappings.h"

namespace mpirr::recording {
namespace {

std::string place_of(const RankStart& start, const SharedMapping& mapping) {
  return start.keeper.boot_id + mapping.path;
}

// If the keeper was killed, the journal's list is all there is, and so is the journal.
SharedMappings all_mappings(const fs::path& rank_directory, const std::optional<RankEnd>& end) {
  return end ? end->mappings : read_program_mappings(rank_directory);
}

}  // namespace

SharedMemoryIndex::Writers SharedMemoryIndex::read_writers(const RecordedRank& rank) {
  Writers writers;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(rank.directory.parent_path(), error)) {
    if (!entry.path().filename().string().starts_with(format::kRankDirectoryPrefix)) continue;
    try {
      const SharedMappings mappings = all_mappings(entry, read_end(entry));
      if (std::ranges::none_of(mappings, &SharedMapping::writable)) continue;
      const RankStart start = read_start(entry);
      for (const SharedMapping& mapping : mappings) {
        if (start.job_id == rank.start.job_id) writers.insert({place_of(start, mapping), {start.rank, mapping}});
      }
    } catch (const Error&) {
      continue;  // Damage to another rank must not keep this one from replaying.
    }
  }
  return writers;
}

std::vector<std::string> SharedMemoryIndex::find(const RecordedRank& rank) {
  std::vector<std::string> found = rank.end ? rank.end->shared_memory : std::vector<std::string>();
  std::map<std::string, std::set<int>> peers;
  for (const SharedMapping& mapping : all_mappings(rank.directory, rank.end)) {
    if (!writers_) writers_ = read_writers(rank);
    for (auto [entry, last] = writers_->equal_range(place_of(rank.start, mapping)); entry != last; ++entry) {
      const auto& [peer, theirs] = entry->second;
      if (peer != rank.start.rank && mapping.is_written_by(theirs)) peers[sharing_of(mapping)].insert(peer);
    }
  }
  for (const auto& peer : peers) {
    std::erase_if(found, [&](const std::string& seen) { return seen.starts_with(peer.first); });
    found.push_back(peer.first + name_ranks({peer.second.begin(), peer.second.end()}));
  }
  return found;
}

std::vector<std::string> only_the_programs(const RecordedRank& rank, std::vector<std::string> shared) {
  if (shared.empty()) return shared;
  const SharedMappings own = read_program_mappings(rank.directory);
  std::erase_if(shared, [&](const std::string& finding) {
    return std::ranges::none_of(own, [&](const auto& mapping) { return finding.starts_with(sharing_of(mapping)); });
  });
  return shared;
}

std::string sharing_of(const SharedMapping& mapping) { return fmt::format("shares {} with ", mapping.path); }

}  // namespace mpirr::recording
